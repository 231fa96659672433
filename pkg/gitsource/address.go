package gitsource

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
)

// scpAddressPattern matches git's short form of an SSH URL, [user@]host:path.
var scpAddressPattern = regexp.MustCompile(`^(?:([^@/:]+)@)?(\[[0-9a-fA-F:]+\]|[^@/:\[\]]+):([^@]+)$`)

// address is a validated repository URL.
type address struct {
	url *url.URL
	// displayName omits the user name, in which some hosts accept a token.
	displayName string
}

// parseAddress never quotes text in an error, because it may contain a credential.
func parseAddress(text string) (address, error) {
	if match := scpAddressPattern.FindStringSubmatch(text); match != nil && !strings.Contains(text, "://") {
		sshURL := &url.URL{Scheme: "ssh", User: url.User(match[1]), Host: match[2], Path: match[3]}
		return address{url: sshURL, displayName: match[2] + ":" + match[3]}, nil
	}
	parsedURL, err := url.Parse(text)
	if err != nil || parsedURL.Scheme == "" || parsedURL.Opaque != "" {
		return address{}, errors.New("expected a URL such as https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or file:///PATH")
	}
	if err := validateURL(parsedURL); err != nil {
		return address{}, err
	}
	displayURL := *parsedURL
	displayURL.User = nil
	if parsedURL.Scheme == "ssh" && strings.HasPrefix(parsedURL.Path, "/~") {
		parsedURL.Path = parsedURL.Path[1:] // relative to a home directory, as in git
	}
	return address{url: parsedURL, displayName: displayURL.String()}, nil
}

func validateURL(parsedURL *url.URL) error {
	// A password that contains a slash makes the rest of the authority a part of the path.
	if _, hasPassword := parsedURL.User.Password(); hasPassword || parsedURL.Port() != "" && strings.Contains(parsedURL.Path, "@") {
		return errors.New("the URL must not contain a password, because other processes can read the arguments; set " + tokenVariable)
	}
	if parsedURL.RawQuery != "" || parsedURL.Fragment != "" {
		return errors.New("the URL must not have a query or a fragment; select a branch with --git-ref")
	}
	switch parsedURL.Scheme {
	case "file":
		if parsedURL.Host != "" || parsedURL.Path == "" {
			return errors.New("a file URL needs an absolute path, as in file:///srv/config.git")
		}
	case "https", "ssh":
		if parsedURL.Hostname() == "" {
			return errors.New("the URL has no host")
		}
	case "http":
		if host := parsedURL.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return errors.New("http is allowed only for a loopback address, because the network could alter the configuration; use https")
		}
	default:
		return fmt.Errorf("the scheme %q is not supported; use https, ssh or file", parsedURL.Scheme)
	}
	return nil
}
