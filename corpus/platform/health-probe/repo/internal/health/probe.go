package health

import (
	"fmt"
	"net/http"
)

// Probe returns nil if the upstream is ready for traffic.
func Probe(baseURL string) error {
	resp, err := http.Get(baseURL + "/healthz")
	if err != nil {
		return fmt.Errorf("probe %s: %w", baseURL, err)
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("probe %s: status %d", baseURL, resp.StatusCode)
	}
	defer resp.Body.Close()
	return nil
}
