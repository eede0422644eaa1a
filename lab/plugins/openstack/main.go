// The OpenStack provider plugin, for machines that cannot download the official build:
// the same bridge and Terraform provider, with only the resources that novapool uses.
package main

import (
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	shim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"
	"github.com/terraform-provider-openstack/terraform-provider-openstack/v3/openstack"
)

// Set by the linker.
var version string

func main() {
	info := tfbridge.ProviderInfo{
		Name:    "openstack",
		Version: version,
		P:       shim.NewProvider(openstack.Provider()),
		Resources: map[string]*tfbridge.ResourceInfo{
			"openstack_compute_aggregate_v2": {Tok: "openstack:compute/aggregateV2:AggregateV2"},
			"openstack_compute_flavor_v2":    {Tok: "openstack:compute/flavor:Flavor"},
		},
	}
	tfbridge.Main("openstack", version, info, []byte(`{"name": "openstack"}`))
}
