"""As-rigid-as-possible fitting, and carrying its result to finer shapes."""
