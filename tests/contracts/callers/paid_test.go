package paid

import "testing"

func TestAPaymentIsReadWhole(t *testing.T) {
	var short, long Payment
	for text, payment := range map[string]*Payment{
		`{"amount": 0.10, "at": "2030-01-02T03:04:05"}`:                 &short,
		`{"amount": 1.000000000000000001, "at": "2030-01-02T03:04:05"}`: &long,
	} {
		if err := unmarshalWire([]byte(text), payment); err != nil {
			t.Fatal(err)
		}
	}
	if *short.Amount.Float != 0.1 || *long.Amount.String != "1.000000000000000001" {
		t.Fatal(short.Amount, long.Amount)
	}
	if long.At != "2030-01-02T03:04:05" {
		t.Fatal(long.At)
	}
}
