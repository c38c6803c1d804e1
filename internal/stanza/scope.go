package stanza

import (
	"fmt"
	"path"
	"strings"
)

// Scope is a set of Services, given as items of the form NAMESPACE[/SERVICE]. Either part may be a
// pattern of path.Match. The zero Scope is empty.
type Scope struct {
	names    map[scopeItem]struct{} // a long list of plain names costs a query nothing
	patterns []scopeItem
}

// scopeItem is one Service or, if service is empty, a whole namespace.
type scopeItem struct{ namespace, service string }

func (i scopeItem) String() string { return strings.TrimSuffix(i.namespace+"/"+i.service, "/") }

// matches ignores path.Match's error, which Scope.add has ruled out.
func (i scopeItem) matches(namespace, service string) bool {
	inNamespace, _ := path.Match(i.namespace, namespace)
	if !inNamespace || i.service == "" {
		return inNamespace
	}
	isService, _ := path.Match(i.service, service)
	return isService
}

// Empty reports whether the set has no items.
func (s Scope) Empty() bool { return len(s.names) == 0 && len(s.patterns) == 0 }

// Has reports whether the Service is in the set. For an empty service, it reports whether the whole namespace is.
func (s Scope) Has(namespace, service string) bool {
	return !s.Empty() && len(s.matching(make([]scopeItem, 0, 4), namespace, service)) > 0
}

// Matching returns the items that put the Service in the set, as they were written.
func (s Scope) Matching(namespace, service string) []string {
	var items []string
	for _, item := range s.matching(nil, namespace, service) {
		items = append(items, item.String())
	}
	return items
}

// matching appends the items that cover the Service to found.
func (s Scope) matching(found []scopeItem, namespace, service string) []scopeItem {
	if _, ok := s.names[scopeItem{namespace, ""}]; ok {
		found = append(found, scopeItem{namespace, ""})
	}
	if _, ok := s.names[scopeItem{namespace, service}]; ok && service != "" {
		found = append(found, scopeItem{namespace, service})
	}
	for _, item := range s.patterns {
		if item.matches(namespace, service) {
			found = append(found, item)
		}
	}
	return found
}

func (s *Scope) add(args []string) error {
	for _, arg := range args {
		for _, part := range strings.SplitN(arg, "/", 2) {
			if err := checkNameOrPattern(part); err != nil {
				return err
			}
		}
		namespace, service, _ := strings.Cut(arg, "/")
		item := scopeItem{namespace, service}
		switch {
		case IsPattern(arg):
			s.patterns = append(s.patterns, item)
		case s.names == nil:
			s.names = map[scopeItem]struct{}{item: {}}
		default:
			s.names[item] = struct{}{}
		}
	}
	return nil
}

// IsPattern reports whether an item of a list can stand for more than one name.
func IsPattern(item string) bool { return strings.ContainsAny(item, "*?[") }

// checkNameOrPattern also refuses a pattern with characters that no name has, since that would silently match nothing.
func checkNameOrPattern(s string) error {
	if !IsPattern(s) {
		return checkNames(s)
	}
	_, err := path.Match(s, "")
	if err != nil || strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-*?[^]") != "" {
		return fmt.Errorf("%q is not a pattern of lower-case letters, digits, hyphens, *, ? and classes such as [0-9]", s)
	}
	return nil
}
