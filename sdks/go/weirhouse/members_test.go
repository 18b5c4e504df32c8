package weirhouse

import "testing"

func TestSnakeCaseKeepsAnInitialismAsOneWord(t *testing.T) {
	for name, expected := range map[string]string{
		"URL":         "url",
		"UserID":      "user_id",
		"UserIDs":     "user_ids",
		"HTTPStatus":  "http_status",
		"ClientIPv4":  "client_ipv4",
		"URLOf":       "url_of",
		"Sha256Sum":   "sha256_sum",
		"Already_Cut": "already_cut",
	} {
		if actual := snakeCase(name); actual != expected {
			t.Errorf("%s gives %s, and not %s", name, actual, expected)
		}
	}
}
