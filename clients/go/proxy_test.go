package blockhost

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAProxyGetsTheNameAndThePasswordAndMayRefuse(t *testing.T) {
	asked := make(chan string, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.Method + " " + r.Host + " " + r.Header.Get("Proxy-Authorization"):
		default:
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	client, err := Connect("localhost:1", WithProxy(strings.Replace(proxy.URL, "//", "//ada:hunter2@", 1)))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	_, err = client.GetBlock(t.Context(), "Any")
	failure, ok := errors.AsType[*CallError](err)
	if !ok || !failure.NotSent || !strings.Contains(failure.Message, "403") || strings.Contains(failure.Message, "hunter2") {
		t.Fatalf("the error is %#v", err)
	}
	if got := <-asked; got != "CONNECT localhost:1 Basic YWRhOmh1bnRlcjI=" {
		t.Errorf("the proxy was asked %q", got)
	}
}

func TestConnectRefusesABadProxyWithoutQuotingIt(t *testing.T) {
	for _, setting := range []string{"hunter2:3128", "https://a:hunter2@b", "http://a:hunter2@", "http://b/hunter2", "http://%hunter2"} {
		_, err := Connect("127.0.0.1:1", WithProxy(setting))
		if err == nil || !strings.Contains(err.Error(), "http://proxy:3128") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", setting, err)
		}
	}
}
