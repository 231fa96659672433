package holds

import "slices"

// mergeSorted returns the distinct elements of lists in sorted order.
func mergeSorted(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func containsSorted(sorted []string, element string) bool {
	_, found := slices.BinarySearch(sorted, element)
	return found
}

// subtract returns the elements of list that are not in removed, in their order.
func subtract(list, removed []string) []string {
	removed = mergeSorted(removed)
	return slices.DeleteFunc(slices.Clone(list), func(element string) bool { return containsSorted(removed, element) })
}

// intersect returns the elements of list that are also in other, in their order.
func intersect(list, other []string) []string { return subtract(list, subtract(list, other)) }
