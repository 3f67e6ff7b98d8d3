"""One module a file format. Readers return what is stored; `io.validate` judges it."""
