# Takes all the values of a release of the CoreDNS chart, and gives its servers and env with podptr's added.
# See "With the CoreDNS chart" in docs/helm.md.

def lists($name): any(.[]?; .name == $name);

{
  servers: [.servers[] | if .plugins | lists("kubernetes") and (lists("podptr") | not) then .plugins += [{name: "podptr"}] else . end],

  # Has Go collect garbage before the memory limit is reached.
  env: ((.env // []) + if .resources.limits.memory and (.env | lists("GOMEMLIMIT") | not)
    then [{name: "GOMEMLIMIT", valueFrom: {resourceFieldRef: {resource: "limits.memory", divisor: "1"}}}]
    else [] end)
}
