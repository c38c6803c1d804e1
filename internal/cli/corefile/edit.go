package corefile

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// WithPodptr returns a copy of f that has podptr in each server block that serves
// the cluster domain or the reverse zone of one of the pods' addresses. Reverse
// zones that are missing are added. A view that serves no cluster names is left as it is. Text is only ever inserted.
//
// previous is an earlier result as the operator has edited it since, or nil. Its
// podptr stanzas are carried over, with their comments.
//
// The notes say what was done, for people.
func (f *File) WithPodptr(pods []netip.Addr, previous *File) (result *File, notes []string, err error) {
	for _, b := range f.blocks {
		if s := b.podptr(); s != nil {
			return nil, nil, fmt.Errorf("line %d: it already has podptr, with which the original CoreDNS cannot start; remove that", s.line())
		}
	}
	names := slices.Clone(reverseRoots)
	if len(pods) > 0 {
		names = nil
		for _, addr := range pods {
			names = append(names, reverseName(addr))
		}
	}

	e := editor{File: f}
	e.addZones(names) // first: in a block without braces, zones and stanza go in at one offset
	if err := e.addStanzas(names, previous); err != nil {
		return nil, nil, err
	}
	result, err = e.result()
	return result, e.notes, err
}

func (e *editor) addStanzas(reverseNames []string, previous *File) error {
	wanted := map[*block]bool{e.main: true}
	for _, name := range append(reverseNames, "svc."+e.domain) {
		for _, b := range e.serving(name) {
			wanted[b] = true
		}
	}
	kept, err := previous.stanzasFor(e.File)
	if err != nil {
		return err
	}
	for _, b := range e.blocks {
		s, ok := kept[b]
		// Earlier releases put podptr in such views too. Only options of its own show that the operator wants it there.
		if b.hidesCluster() && (s.text == "" || s.afterZones == kept[e.main].afterZones) || !ok && !wanted[b] {
			continue
		}
		if b.kubernetes() == nil {
			// podptr takes these from the kubernetes plugin of its own block only.
			if option := find(e.main.kubernetes().body, "namespaces", "labels", "namespace_labels", "kubeconfig", "endpoint"); option != nil {
				return fmt.Errorf("line %d: server block %q serves names of pods, but podptr there could not follow the kubernetes plugin's %q (line %d); serve those zones from block %q",
					b.line(), b.title(), option.name(), option.line(), e.main.title())
			}
		}
		switch {
		case !ok: // "exclude" and the like should hold wherever a pod is named
			s.text = e.plainStanza(b) + kept[e.main].afterZones
		case s.text == "":
			s.text = e.plainStanza(b)
		}
		e.prepend(b.statement, s.text)
		e.notes = append(e.notes, fmt.Sprintf("podptr goes in server block %q", b.title()))
	}
	return nil
}

func (e *editor) plainStanza(b *block) string {
	if b.kubernetes() == nil {
		return "podptr " + strings.TrimSuffix(e.domain, ".")
	}
	return "podptr"
}

func (e *editor) addZones(reverseNames []string) {
	// The main block gets the zones that no block serves. Its kubernetes plugin gets
	// those too, and the ones that it used to pass on, which it must go on doing for a miss.
	var unserved, passedOn []string
	known := e.main.kubernetesZones()
	for _, name := range reverseNames {
		root := strings.TrimSuffix(reverseRoots.Matches(name), ".")
		switch blocks := slices.DeleteFunc(e.serving(name), (*block).hidesCluster); {
		case len(blocks) == 0:
			unserved = append(unserved, root)
		case slices.Contains(blocks, e.main) && known.Matches(name) == "":
			passedOn = append(passedOn, root)
		}
	}
	unserved, passedOn = sortedSet(unserved), sortedSet(passedOn)

	for _, zone := range unserved {
		e.insert(e.main.last().end, fmt.Sprintf(" %s:%d", zone, e.port))
		e.notes = append(e.notes, fmt.Sprintf("no server block served the pods' reverse zone: %s goes in %q", zone, e.main.title()))
	}
	k := e.main.kubernetes()
	if len(k.args()) == 0 {
		return // it has the block's zones
	}
	for _, zone := range sortedSet(slices.Concat(unserved, passedOn)) {
		if !slices.Contains(known, zone+".") {
			e.insert(k.last().end, " "+zone)
			e.notes = append(e.notes, "the kubernetes plugin lacked the pods' reverse zone: it gets "+zone)
		}
	}
	if len(passedOn) > 0 {
		e.addFallthrough(k, passedOn)
	}
}

func (e *editor) addFallthrough(k *statement, zones []string) {
	var last *statement // a later one replaces an earlier
	for _, option := range k.body {
		if option.name() == "fallthrough" {
			last = option
		}
	}
	line := "fallthrough " + strings.Join(zones, " ")
	switch {
	case k.open == nil:
		e.append(k, line)
	case last == nil:
		e.prepend(k, line)
	case len(last.args()) > 0: // without any, it covers every zone
		for _, zone := range zones {
			if !slices.ContainsFunc(last.args(), func(arg string) bool { return strings.EqualFold(strings.TrimSuffix(arg, "."), zone) }) {
				e.insert(last.last().end, " "+zone)
			}
		}
	}
}

func sortedSet(s []string) []string {
	slices.Sort(s)
	return slices.Compact(s)
}
