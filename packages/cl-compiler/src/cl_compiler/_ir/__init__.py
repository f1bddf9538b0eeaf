"""The typed, structured intermediate representation (IR). It imports nothing else of the project."""
