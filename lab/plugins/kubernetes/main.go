// The Kubernetes provider plugin, for machines that cannot download the official build.
// The module's own main embeds generated schema files that the module does not ship.
package main

import (
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version"
)

func main() {
	provider.Serve("kubernetes", version.Version, []byte("{}"), nil)
}
