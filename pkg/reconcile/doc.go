// Package reconcile decides what to change and in which order, for every kind
// and without depending on any server's client.
//
// A pass has three steps. Engine.Observe performs every read. ComputePlan is a
// pure function: it compares the declared, last applied and live state of each
// object, and then runs the guards in guards.go. Engine.Apply performs every write.
package reconcile
