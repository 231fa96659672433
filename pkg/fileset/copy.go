package fileset

// CopyReadsFrom replaces the cache of r with a copy of the cache of source. Later reads of either are not shared.
func (r *Reader) CopyReadsFrom(source *Reader) {
	cache := source.cloneCache()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cache = cache
}
