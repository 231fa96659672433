package docs_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

var (
	relativeLinkPattern = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	fencedBlockPattern  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	headingPattern      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// punctuationPattern matches the characters that GitHub omits from an anchor.
	punctuationPattern = regexp.MustCompile(`[^\pL\pN _-]`)
)

// listAnchors returns the anchors that GitHub generates for the headings of a page.
func listAnchors(page string) []string {
	var anchors []string
	countByAnchor := map[string]int{}
	for _, heading := range headingPattern.FindAllStringSubmatch(fencedBlockPattern.ReplaceAllString(page, ""), -1) {
		anchor := strings.ReplaceAll(punctuationPattern.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		if count := countByAnchor[anchor]; count > 0 {
			anchors = append(anchors, fmt.Sprintf("%s-%d", anchor, count))
		} else {
			anchors = append(anchors, anchor)
		}
		countByAnchor[anchor]++
	}
	return anchors
}

func TestListAnchorsFollowsGitHub(t *testing.T) {
	actual := listAnchors("# damper's `--only` flag\n```sh\n# a comment\n```\n## Limits\n### Limits\n")
	if expected := []string{"dampers---only-flag", "limits", "limits-1"}; !slices.Equal(actual, expected) {
		t.Errorf("the anchors are %q, expected %q", actual, expected)
	}
}

func TestLinkTargetsAndAnchorsExist(t *testing.T) {
	pages := readPages(t)
	for page, text := range pages {
		for _, link := range relativeLinkPattern.FindAllStringSubmatch(fencedBlockPattern.ReplaceAllString(text, ""), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			if _, err := os.Stat(filepath.Join(harness.FindRepoRoot(t), target)); err != nil {
				t.Errorf("%s links to %s, which is missing", page, target)
			} else if anchor != "" && !slices.Contains(listAnchors(pages[target]), anchor) {
				t.Errorf("%s links to %s#%s, but that page has no such heading", page, target, anchor)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := readPages(t)
	_, pageList, _ := strings.Cut(pages["README.md"], "## Documentation")
	for page := range pages {
		if strings.HasPrefix(page, "docs/") && !strings.Contains(pageList, "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
}
