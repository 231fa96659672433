package loader

// Contents returns the content of each configuration file that has been read, by path.
// It omits stdin and the files of ${file:} references. BuildState reads further files, such as job specs.
func (t *Tree) Contents() map[string][]byte {
	contents := t.reader.Contents()
	for _, file := range t.files {
		if file.data != nil && file.path != stdinName {
			contents[file.path] = file.data
		}
	}
	return contents
}
