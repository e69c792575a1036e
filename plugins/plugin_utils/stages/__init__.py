"""The steps that roles are made of. A task names one as "module.function"; it gets a Context and returns results.

A stage first does whatever it depends on that has not been done, so that every role also works alone.
"""
