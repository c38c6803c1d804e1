package remedy

// The kinds of step that have lines to paste. e2e/check carries each out on a real etcd.
var (
	Reissue          = NewKind("Reissue the %s certificate with these among its SANs, and restart the members:")
	SetCommonName    = NewKind("Reissue the peer certificate with the same SANs and this Common Name, and restart the members:")
	SetPeerURLs      = NewKind("Give the members their full names in both of these settings:")
	SkipAddressCheck = NewKind("Or have etcd trust any certificate from its CA, whatever the address, with this setting on every member:")
	AddInitContainer = NewKind("Give the pods an init container, so that the address is reported before etcd starts:")
	NamePods         = NewKind("Give each pod a hostname of its own, and the Service as its subdomain:")
	LabelPods        = NewKind("Label the pods, and the template that they came from:")
	MakeHeadless     = NewKind("The peers need a headless Service, which has:")
	PublishNotReady  = NewKind("Have the Service publish members that are not ready:")
	AddReverseZones  = NewKind("Put this in place of the kubernetes plugin, with its block if it has one, %s:")
	MoveForward      = NewKind("If its server is needed for addresses that are no pods', put this before the other forward lines of the cluster domain's block, which must serve the zone too:")
	AddFallthrough   = NewKind("Remove any entry for a member from the hosts plugin, and see that its block, in braces, has this line:")
)
