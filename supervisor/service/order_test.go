package service

import "testing"

func TestStateOutputIsBounded(t *testing.T) {
	order := &running{}
	order.Commands = append(order.Commands, StateCommand{})
	g, piece := &guest{order: order}, output{Data: make([]byte, maxOutput/2+1)}
	for n := range 4 {
		if _, err := g.keep(t.Context(), piece); (err == nil) != (n == 0) || order.output.Len() > maxOutput {
			t.Fatalf("piece %d: %v, and %d bytes are held", n, err, order.output.Len())
		}
	}
}
