// Package loading_test tests, through the built binary, that a mistyped or incomplete configuration deletes no object.
package loading_test
