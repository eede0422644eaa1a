"""The files of a new Pulumi project, or of a new stack in one."""

from novapool.importers.scaffold.project import Draft, Wishes, draft, write

__all__ = ["Draft", "Wishes", "draft", "write"]
