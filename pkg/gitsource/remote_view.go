package gitsource

// NewView returns a Remote that shares the fetches of r, and checks out their commits independently of r.
// It starts at the latest fetched commit.
func (r *Remote) NewView() *Remote {
	view := &Remote{address: r.address, ref: r.ref, getenv: r.getenv, fetched: r.fetched}
	view.CheckOut()
	return view
}
