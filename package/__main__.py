"""The plugin that serves the components to Pulumi programs in any language."""

from novapool.resources.package import serve

serve()
