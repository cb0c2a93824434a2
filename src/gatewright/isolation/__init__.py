"""This package chooses what each step is given. `process/sandbox` and `process/network` hold the step to that.

`steps` puts a step's sandbox together, from the paths in `files`, the HOME in `home` and the secrets in `secrecy`.
"""
