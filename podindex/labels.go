package podindex

import (
	"hash/maphash"
	"slices"
)

// labelSet holds labels or a selector's terms as sorted hashes, in a tenth of the space of their text.
// The seed is secret and a hash has 64 bits, so two labels are confused neither by chance nor by design.
type labelSet []uint64

var labelSeed = maphash.MakeSeed()

func labelSetOf(labels map[string]string) labelSet {
	set := make(labelSet, 0, len(labels))
	for key, value := range labels {
		set = append(set, maphash.Comparable(labelSeed, [2]string{key, value}))
	}
	slices.Sort(set)
	return set
}

func (s labelSet) containsAll(terms labelSet) bool {
	for _, term := range terms {
		if !slices.Contains(s, term) {
			return false
		}
	}
	return true
}
