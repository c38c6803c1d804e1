package probe

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/internal/cli/kube/scrape"
)

// Get returns the body of a page of the server, whatever its status.
func Get(d *lab.CoreDNS, port, path string) (string, error) {
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + net.JoinHostPort(d.Addr, port) + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// Metric returns one series, named as the server prints it, labels included.
func Metric(d *lab.CoreDNS, series string) (float64, error) {
	page, err := Metrics(d)
	if err != nil {
		return 0, err
	}
	return page.Value(series)
}

// Metrics scrapes the server.
func Metrics(d *lab.CoreDNS) (scrape.Page, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return scrape.Fetch(ctx, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(d.Addr, "9153"))
	})
}

// Series finds one series in a page of metrics.
func Series(text, series string) (float64, error) {
	page, err := scrape.Parse(strings.NewReader(text))
	if err != nil {
		return 0, err
	}
	return page.Value(series)
}

// AwaitMetric waits until a series has a value.
func AwaitMetric(ctx context.Context, d *lab.CoreDNS, series string, want float64) error {
	return d.Await(ctx, 90*time.Second, func(context.Context) error {
		got, err := Metric(d, series)
		if err == nil && got != want {
			return fmt.Errorf("%s is %v, want %v", series, got, want)
		}
		return err
	})
}

// AwaitReady waits until the ready plugin reports that all plugins are.
func AwaitReady(ctx context.Context, d *lab.CoreDNS) error {
	return d.Await(ctx, 5*time.Minute, func(context.Context) error {
		page, err := Get(d, "8181", "/ready")
		if err == nil && page != "OK" {
			return fmt.Errorf("not ready: %s", page)
		}
		return err
	})
}

// AwaitLog waits until the server has logged a text.
func AwaitLog(ctx context.Context, d *lab.CoreDNS, text string) error {
	return awaitLogged(ctx, d, text, 1)
}

func awaitLogged(ctx context.Context, d *lab.CoreDNS, text string, times int) error {
	return d.Await(ctx, 5*time.Minute, func(context.Context) error {
		if got := strings.Count(d.Output(), text); got < times {
			return fmt.Errorf("it has logged %q %d times, want %d", text, got, times)
		}
		return nil
	})
}

// What CoreDNS logs at the end of a reload.
const (
	ReloadComplete = "Reloading complete"
	ReloadFailed   = "Restart failed"
)

// Reload gives the server a Corefile, and waits until it logs the outcome once more.
func Reload(ctx context.Context, d *lab.CoreDNS, corefile lab.Corefile, outcome string) error {
	before := strings.Count(d.Output(), outcome)
	if err := d.Reload(corefile.String()); err != nil {
		return err
	}
	return awaitLogged(ctx, d, outcome, before+1)
}

// Pprof is the Corefile line that [LiveHeap] needs of a server at addr.
func Pprof(addr string) string { return "\npprof " + net.JoinHostPort(addr, "6053") + "\n" }

// LiveHeap returns the MiB that survive garbage collection.
func LiveHeap(d *lab.CoreDNS) (heap float64, err error) {
	var page string
	for range 2 { // pools and finalizers let go one cycle later
		if page, err = Get(d, "6053", "/debug/pprof/heap?gc=1&debug=1"); err != nil {
			return 0, err
		}
	}
	heap, err = find(page, `# HeapAlloc = (\d+)`)
	return heap / (1 << 20), err
}

// RSS returns the resident MiB now, and at most so far.
func RSS(d *lab.CoreDNS) (now, peak float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.Pid()))
	if err != nil {
		return 0, 0, err
	}
	if now, err = find(string(status), `VmRSS:\s+(\d+) kB`); err != nil {
		return 0, 0, err
	}
	peak, err = find(string(status), `VmHWM:\s+(\d+) kB`)
	return now / 1024, peak / 1024, err
}

// find returns the number that pattern captures in a whole line of text.
func find(text, pattern string) (float64, error) {
	match := regexp.MustCompile(`(?m)^` + pattern + `$`).FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("no line matches %s", pattern)
	}
	return strconv.ParseFloat(match[1], 64)
}
