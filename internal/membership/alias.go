package membership

import "strings"

// An AliasForm is a way to shorten a member's name, called after the label that is left at its end.
type AliasForm string

// The forms, as the alias option spells them.
const (
	AliasSvc       AliasForm = "svc"       // etcd-0.etcd.db.svc
	AliasNamespace AliasForm = "namespace" // etcd-0.etcd.db
	AliasService   AliasForm = "service"   // etcd-0.etcd
)

// AliasForms lists the forms from the longest name to the shortest.
var AliasForms = []AliasForm{AliasSvc, AliasNamespace, AliasService}

// Of returns the alias, without a final dot, of the member called HOSTNAME.SERVICE.NAMESPACE.
func (f AliasForm) Of(name string) string {
	switch f {
	case AliasSvc:
		return name + ".svc"
	case AliasService:
		return name[:strings.LastIndexByte(name, '.')]
	}
	return name
}
