//go:build linux

package firmlog

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// Follows the README, with a copy of this directory for the checkout.
func TestTheModuleInstallsAndAppendsElsewhere(t *testing.T) {
	f := newFixture(t, false, nil)
	f.ok(f.client.Log("orders").Create(f.ctx, Settings{}))
	readme, err := os.ReadFile("README.md")
	f.check(err)
	block := func(language string) []byte {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(readme)[1]
	}
	checkout, project := t.TempDir(), t.TempDir()
	f.check(os.CopyFS(filepath.Join(checkout, "client/go"), os.DirFS(".")))
	f.check(os.WriteFile(filepath.Join(project, "main.go"), block("go"), 0o600))

	shell := exec.CommandContext(f.ctx, "sh", "-ec", "go mod init example.com/shop\n"+string(block("sh"))+`
		CGO_ENABLED=0 go build
		FIRMLOG_SERVER=$1 ./shop
		FIRMLOG_SERVER=$2 ./shop`, "sh", f.daemon.TCP, f.daemon.Ring)
	shell.Dir, shell.Env = project, append(os.Environ(), "FIRMLOG="+checkout, "GOWORK=off")
	output, err := shell.CombinedOutput()
	if err != nil || !regexp.MustCompile(`\n1\n2\n$`).Match(output) {
		t.Errorf("%v\n%s", err, output)
	}
}
