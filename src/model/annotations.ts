// The annotations that this plugin adds to users' objects. Those that it reads back carry their format's
// version in the key: a new format takes a new key, and the old key stays readable.

/** `<namespace>/<Cluster name>`, on a Service or user data. The cluster label cannot tell tenants apart. */
export const OWNER_ANNOTATION = 'capk.cluster.x-k8s.io/owner.v1'

/** JSON, on a KubevirtMachine: where its VM is. A VM's absence from any other place proves nothing. */
export const VM_LOCATION_ANNOTATION = 'capk.cluster.x-k8s.io/vm-location.v1'

/** The same on a KubevirtCluster, for its Service. */
export const SERVICE_LOCATION_ANNOTATION = 'capk.cluster.x-k8s.io/service-location.v1'

/** `<name>=<uid>,…`, on a MachinePool: Nodes that have left its references but are not yet deleted. */
export const RETIRED_NODES_ANNOTATION = 'capk.cluster.x-k8s.io/retired-nodes.v1'

/** `<VMI's uid>[,<Node's boot ID>]`, on a KubevirtMachine, from the start of an eviction until its Node is back. */
export const EVICTION_ANNOTATION = 'capk.cluster.x-k8s.io/eviction.v1'

/** An RFC 3339 time. Nothing reads it; its change is what wakes a controller. */
export const NUDGE_ANNOTATION = 'capk.cluster.x-k8s.io/nudged-at'

/** `{"count":N,"holder":…}`, on the provider's Lease. Its version also stands for the hash that splits the clusters. */
export const SHARDS_ANNOTATION = 'capk.cluster.x-k8s.io/shards.v1'
