//go:build linux

package firmlog

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Follows the README, with a copy of this directory for the checkout.
func TestTheModuleInstallsAndAppendsElsewhere(t *testing.T) {
	f := newFixture(t, false, nil)
	f.ok(f.client.Log("orders").Create(f.ctx, Settings{}))
	f.ok(f.client.Log("orders").CreateQueue(f.ctx, "shipping", QueueOptions{}))
	f.ok(f.client.Log("shipments").Create(f.ctx, Settings{}))
	f.log = f.client.Log("invoices")
	f.ok(f.log.Create(f.ctx, Settings{}))
	readme, err := os.ReadFile("README.md")
	f.check(err)
	blocks := func(language string) (found []string) {
		for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(readme, -1) {
			found = append(found, string(match[1]))
		}
		return found
	}
	// The later examples go on with the first one's main.
	program := strings.TrimSuffix(blocks("go")[0], "}\n")
	for _, example := range blocks("go")[1:] {
		program += example + "if err != nil { log.Fatal(err) }\n"
	}
	checkout, project := t.TempDir(), t.TempDir()
	f.check(os.CopyFS(filepath.Join(checkout, "client/go"), os.DirFS(".")))
	f.check(os.WriteFile(filepath.Join(project, "main.go"), []byte(program+"}\n"), 0o600))

	shell := exec.CommandContext(f.ctx, "sh", "-ec", "go mod init example.com/shop\n"+blocks("sh")[0]+`
		CGO_ENABLED=0 go build
		FIRMLOG_SERVER=$1 ./shop
		FIRMLOG_SERVER=$2 ./shop`, "sh", f.daemon.TCP, f.daemon.Ring)
	shell.Dir, shell.Env = project, append(os.Environ(), "FIRMLOG="+checkout, "GOWORK=off")
	output, err := shell.CombinedOutput()
	if err != nil || !regexp.MustCompile(`\n1\n3\n$`).Match(output) {
		t.Errorf("%v\n%s", err, output)
	}
	f.wantBodies("hello" + "paid" + "paid" + "hello" + "paid")
	if f.log = f.client.Log("shipments"); len(f.records()) != 4 {
		t.Errorf("%d orders were shipped", len(f.records()))
	}
}
