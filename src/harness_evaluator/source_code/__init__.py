"""Reading the definitions in source files of several languages, without their compilers."""
