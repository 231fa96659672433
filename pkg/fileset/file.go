package fileset

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// MaxFileSize is the size limit of one file, in bytes.
const MaxFileSize = 32 << 20

// ErrFileTooLarge is the error for a file that exceeds MaxFileSize.
var ErrFileTooLarge = errors.New("file is larger than 32 MiB")

// ReadAll reads r until EOF. It returns an error if the input exceeds MaxFileSize.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, ErrFileTooLarge
	}
	return data, err
}

func wrapReadError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("read %s: %w", path, err)
}
