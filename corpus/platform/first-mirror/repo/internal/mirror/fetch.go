package mirror

import "context"

type Mirror interface {
	Get(ctx context.Context, digest string) ([]byte, error)
}

type reply struct {
	blob []byte
	err  error
}

// Fetch needs at least one mirror.
func Fetch(ctx context.Context, mirrors []Mirror, digest string) ([]byte, error) {
	replies := make(chan reply)
	for _, m := range mirrors {
		go func(m Mirror) {
			blob, err := m.Get(ctx, digest)
			replies <- reply{blob, err}
		}(m)
	}

	first := <-replies
	return first.blob, first.err
}
