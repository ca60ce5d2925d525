package proxy

import "net/http"

type Proxy struct {
	routes map[string]http.Handler
	counts map[string]int
}

func New(routes map[string]http.Handler) *Proxy {
	return &Proxy{routes: routes, counts: map[string]int{}}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, ok := p.routes[r.Host]
	if !ok {
		http.NotFound(w, r)
		return
	}
	p.counts[r.Host]++
	route.ServeHTTP(w, r)
}

func (p *Proxy) Count(host string) int {
	return p.counts[host]
}
