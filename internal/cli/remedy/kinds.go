package remedy

// This file is the catalogue of every step that changes something.

// The steps that bring podptr in, and take it out.
var (
	Install           = newKind("install", "Run install, which %s:")
	InstallStandalone = newKind("install-standalone", "Run podptr beside cluster DNS, and then take the step that this prints:")
	CommitManifests   = newKind("commit-manifests", "Commit the manifests that this prints to the repository of %s:")
	Override          = newKind("override", "Run the command again with this flag:")
	Uninstall         = newKind("uninstall", "Run uninstall, which %s:")
	UninstallRelease  = newKind("uninstall-release", "Remove it with Helm:")
	DeleteManifests   = newKind("delete-manifests", "Delete its manifests' objects, but for the namespace:")
	DeleteNamespace   = newKind("delete-namespace", "Namespace %s stays, since it may hold objects of yours. To remove it, with everything in it:")
)

// The steps that change its options.
var (
	Configure      = newKind("configure", "Change podptr's options:")
	UpgradeRelease = newKind("upgrade-release", "Change podptr's options in the values of its Helm release:")
	ReplaceStanza  = newKind("replace-stanza", "Put this in place of podptr's stanza, %s:")
)

// The steps that have queries reach a standalone.
var (
	NameInDNSConfig = newKind("name-in-dns-config", "Give the etcd pods this in their spec:")
	LabelNamespace  = newKind("label-namespace", "Have the admission policy give podptr to the new members of this namespace:")
	ForwardByPatch  = newKind("forward-by-patch", "Have cluster DNS forward the pods' reverse zones to podptr. It loads the change within two minutes:")
	ForwardByBlock  = newKind("forward-by-block", "Have cluster DNS forward the pods' reverse zones to podptr. Add this server block after the others, %s:")
	TakeZonesBack   = newKind("take-zones-back", "First take the zones back, and give cluster DNS two minutes to load that:")
	AllowQueries    = newKind("allow-queries", "Let queries reach podptr's pods:")
)

// The steps that fix an etcd, and cluster DNS for it.
var (
	Reissue          = newKind("reissue", "Reissue the %s certificate with these among its SANs, and restart the members:")
	SetCommonName    = newKind("set-common-name", "Reissue the peer certificate with the same SANs and this Common Name, and restart the members:")
	SetPeerURLs      = newKind("set-peer-urls", "Give the members their full names in both of these settings:")
	SkipAddressCheck = newKind("skip-address-check", "Or have etcd trust any certificate from its CA, whatever the address, with this setting on every member:")
	AddInitContainer = newKind("add-init-container", "Give the pods an init container, so that the address is reported before etcd starts:")
	NamePods         = newKind("name-pods", "Give each pod a hostname of its own, and the Service as its subdomain:")
	LabelPods        = newKind("label-pods", "Label the pods, and the template that they came from:")
	MakeHeadless     = newKind("make-headless", "The peers need a headless Service, which has:")
	PublishNotReady  = newKind("publish-not-ready", "Have the Service publish members that are not ready:")
	AddReverseZones  = newKind("add-reverse-zones", "Put this in place of the kubernetes plugin, with its block if it has one, %s:")
	MoveForward      = newKind("move-forward", "If its server is needed for addresses that are no pods', put this before the other forward lines of the cluster domain's block, which must serve the zone too:")
	AddFallthrough   = newKind("add-fallthrough", "Remove any entry for a member from the hosts plugin, and see that its block, in braces, has this line:")
	SetServiceName   = newKind("set-service-name", "Set the pods' subdomain to %s, the Service in their peer URLs. In a StatefulSet that is:")
	StartNewCluster  = newKind("start-new-cluster", "Otherwise start a new, empty cluster, with this setting on every member:")
	AddMember        = newKind("add-member", "If the cluster's member list lacks this member, add it, and restart its pod:")
	UpdateMembers    = newKind("update-members", "Change each member's URL in the cluster's data:")
)
