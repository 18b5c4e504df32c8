package weirhouse

import (
	"encoding/json"
	"reflect"
	"regexp"
	"testing"
)

type rule struct {
	Name    string `required:"true"`
	Pattern *regexp.Regexp
}

type testConfig struct {
	MaxSize uint8
	Rules   []rule
	Labels  map[int]string `json:"tags,omitempty"`
	Extra   any
}

func decodeTestConfig(text string) (testConfig, error) {
	var config testConfig
	err := decodeConfig([]byte(text), reflect.ValueOf(&config).Elem())
	return config, err
}

func TestAConfigFillsItsFields(t *testing.T) {
	config, err := decodeTestConfig(
		`{"max_size":7,"rules":[{"name":"a","pattern":"b+"}],"tags":{"1":"x"},"extra":9007199254740993}`)

	expected := testConfig{7, []rule{{"a", regexp.MustCompile("b+")}}, map[int]string{1: "x"}, json.Number("9007199254740993")}
	if err != nil || !reflect.DeepEqual(config, expected) {
		t.Errorf("got %+v and the error %v", config, err)
	}
}

func TestAWrongConfigNamesItsKey(t *testing.T) {
	for text, part := range map[string]string{
		`{"MaxSize":7}`:                          "unknown key MaxSize; its keys are max_size, rules, tags, extra",
		`{"max_size":256}`:                       "config.max_size does not fit",
		`{"max_size":"7"}`:                       "config.max_size does not fit",
		`{"rules":{}}`:                           "config.rules must be a list",
		`{"rules":[{}]}`:                         "config.rules[0] lacks the key name",
		`{"rules":[{"name":"a","stray":1}]}`:     "config.rules[0] has the unknown key stray",
		`{"rules":[{"name":"a","pattern":"("}]}`: "missing closing )",
		`{"tags":{"x":""}}`:                      `config.tags has the key "x"`,
	} {
		_, err := decodeTestConfig(text)
		assertErrorHas(t, err, part)
	}
}

func TestAPluginWithoutAConfigRefusesOne(t *testing.T) {
	err := decodeConfig([]byte(`{"a":1}`), reflect.ValueOf(&struct{}{}).Elem())

	assertErrorHas(t, err, "the plugin takes none")
}
