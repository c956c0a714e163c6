// Calls the awkward blocks through their generated bindings.
package caller

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"os"
	"reflect"
	"strings"
	"testing"

	"blockhost"
	. "trial/awkward"
	stale "trial/stale"
	wide "trial/wide"
)

func connect(t *testing.T) *blockhost.Client {
	client, err := blockhost.Connect(os.Getenv("ADDRESS"))
	equal(t, err, nil)
	t.Cleanup(func() { client.Close() })
	return client
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func code(err error) blockhost.ErrorCode {
	failure, _ := errors.AsType[*blockhost.RunError](err)
	return failure.Code
}

func TestUnsetFieldsTakeTheirDefaults(t *testing.T) {
	result, err := RunMirror(t.Context(), connect(t), MirrorInput{})
	equal(t, err, nil)
	equal(t, result.Given[0], []string{"tags", "type"})
	values := result.Result[0]
	equal(t, values.Tags, []string{})
	equal(t, *values.Count, 7)
	equal(t, *values.Flag, true)
	equal(t, values.Settings.Retries, Some[int64](3))
	equal(t, result.RawPin[0], []byte("default"))
	equal(t, result.Whole, []int64{4})
}

func TestZeroValuesAndNullAreSent(t *testing.T) {
	input := MirrorInput{
		Count: new(int64(0)), Flag: new(false), Mood: new(MoodEmpty), Data: []byte{},
		Settings: &Settings{Retries: Null[int64]()},
	}
	result, err := RunMirror(t.Context(), connect(t), input)
	equal(t, err, nil)
	values := result.Result[0]
	equal(t, []any{*values.Count, *values.Flag, *values.Mood}, []any{int64(0), false, MoodEmpty})
	equal(t, values.Data, []byte{})
	equal(t, values.Settings.Retries, Null[int64]())
}

func TestEveryKindOfValueComesBack(t *testing.T) {
	input := MirrorInput{
		Count:    new(int64(9007199254740993)),
		Huge:     new(big.Int).Lsh(big.NewInt(3), 90),
		Mood:     new(MoodEndsACommentAndOpensOneTicksTwiceXQuotedLooksLikeAHeadingAListIn),
		Level:    new(MirrorLevel9007199254740993),
		Func:     MirrorFuncAB,
		Mixed:    &MirrorMixed{IntChoice: new(MirrorMixedInteger1)},
		Either:   &MirrorEither{Int: new(int64(9007199254740993))},
		Data:     []byte{0xfb, 0xff, 0},
		Tree:     &Tree{Label: "a", Children: []Tree{}, Next: &Tree{Label: "b", Children: []Tree{}}},
		Pets:     []MirrorPetsItem{{Dog: &Dog{Name: "Rex"}}, {Cat: &Cat{Name: "Tom"}}},
		Pair:     &MirrorPair{"b", 2},
		Scores:   map[Mood]float64{Mood名前: 1.5},
		Odd:      &Odd{AB: "odd", X: 5, UserID2: new(int64(2)), Extra2: map[string]any{"more": "x"}},
		Anything: []any{json.Number("123456789012345678901234567890")},
	}
	result, err := RunMirror(t.Context(), connect(t), input)
	equal(t, err, nil)
	values := result.Result[0]
	equal(t,
		[]any{values.Count, values.Huge, values.Mood, values.Data, values.Tree, values.Scores, values.Anything},
		[]any{input.Count, input.Huge, input.Mood, input.Data, input.Tree, input.Scores, input.Anything})
	equal(t, []any{*values.Level, values.Func}, []any{ValuesLevel9007199254740993, ValuesFuncAB})
	equal(t, *values.Mixed.IntChoice, 1)
	equal(t, *values.Either, ValuesEither(*input.Either))
	equal(t, *values.Pair, ValuesPair{"b", 2})
	equal(t, result.Pet, []MirrorPet{{Dog: &Dog{DogKindDog, "Rex"}}, {Cat: &Cat{CatKindCat, "Tom"}}})
	odd := values.Odd
	equal(t, []any{odd.AB, odd.X, *odd.UserID, *odd.UserID2}, []any{"odd", int64(5), int64(0), int64(2)})
	equal(t, odd.Extra2, input.Odd.Extra2)

	// A workflow engine stores results through encoding/json.
	text, err := json.Marshal(values)
	equal(t, err, nil)
	var stored Values
	equal(t, json.Unmarshal(text, &stored), nil)
	equal(t, []any{stored.Pets, stored.Odd, stored.Settings}, []any{values.Pets, values.Odd, values.Settings})
}

func TestADeepRecursiveUnionIsReadOnce(t *testing.T) {
	const depth = 60
	text := strings.Repeat(`{"op":"*","left":`, depth) + "1" + strings.Repeat("}", depth)
	var formula MirrorFormula
	equal(t, json.Unmarshal([]byte(text), &formula), nil)
	levels := 0
	for product := formula.Product; product != nil; product = product.Left.Product {
		levels++
	}
	equal(t, levels, depth)
}

func TestWhatCannotBeSentIsAnError(t *testing.T) {
	loop := &Tree{}
	loop.Next = loop
	for words, input := range map[string]MirrorInput{
		"exactly one field": {Either: &MirrorEither{}},
		"contains itself":   {Tree: loop},
		"not UTF-8":         {Type: "\xff"},
	} {
		_, err := RunMirror(t.Context(), connect(t), input)
		equal(t, strings.Contains(err.Error(), words), true)
	}
}

func TestAnIntegerIsExactOrAnError(t *testing.T) {
	_, err := RunPower(t.Context(), connect(t), PowerInput{Exponent: 63})
	equal(t, strings.Contains(err.Error(), "9223372036854775808 does not fit int64"), true)
	result, err := wide.RunPower(t.Context(), connect(t), wide.PowerInput{Exponent: big.NewInt(70)})
	equal(t, err, nil)
	equal(t, result.Power[0].String(), "1180591620717411303424")
}

func TestAStreamGivesItsEventsAndThenTheFailure(t *testing.T) {
	var seen []any
	for event, err := range StreamPower(t.Context(), connect(t), PowerInput{Exponent: -1}) {
		if err != nil {
			seen = append(seen, code(err))
		} else {
			seen = append(seen, event.(PowerTreeEvent).Value.Label)
		}
	}
	equal(t, seen, []any{"first", blockhost.CodeBlockFailed})
}

func TestABatchNamesACredentialForEachItem(t *testing.T) {
	inputs := []KeyLengthInput{{Credentials: "acme-key"}, {Credentials: "nobody"}}
	items := map[int]BatchItem[KeyLengthResult]{}
	for item, err := range BatchKeyLength(t.Context(), connect(t), inputs, 0, WithApproval()) {
		equal(t, err, nil)
		items[item.Index] = item
	}
	equal(t, items[0].Result.Length, []int64{12})
	equal(t, code(items[1].Err), blockhost.CodeCredentialNotFound)
	_, err := RunKeyLength(t.Context(), connect(t), inputs[0])
	equal(t, code(err), blockhost.CodeApprovalRequired)
}

func TestAKeyedRunTakesAnInlineCredentialOnASession(t *testing.T) {
	client, err := blockhost.Connect(os.Getenv("ADDRESS"), blockhost.WithMultiplex())
	equal(t, err, nil)
	defer client.Close()
	secret := blockhost.Secret{"provider": "acme", "type": "api_key", "api_key": "nine-long"}
	options := []Option{WithApproval(), WithIdempotencyKey(rand.Text()), WithInlineCredential("credentials", secret)}
	first, err := RunKeyLength(t.Context(), client, KeyLengthInput{}, options...)
	equal(t, err, nil)
	equal(t, first.Length, []int64{9})
	again, err := RunKeyLength(t.Context(), client, KeyLengthInput{}, append(options, WithSkipOutputs(1))...)
	equal(t, err, nil)
	equal(t, []any{again.Raw.RunID, again.Raw.Attached, len(again.Length)}, []any{first.Raw.RunID, true, 0})
}

func TestFilesGoInAndComeOutAtAnyDepth(t *testing.T) {
	client := connect(t)
	file, err := client.PutFile(t.Context(), strings.NewReader("a"), blockhost.FileOptions{})
	equal(t, err, nil)
	first, err := RunJoinFiles(t.Context(), client, JoinFilesInput{First: file.Ref, Last: "data:,b"})
	equal(t, err, nil)
	input := JoinFilesInput{First: file.Ref, More: first.Joined, Attachment: &first.Attachment[0]}
	second, err := RunJoinFiles(t.Context(), client, input)
	equal(t, err, nil)
	download, err := client.StreamFile(t.Context(), second.Attachment[0].Content)
	equal(t, err, nil)
	defer download.Close()
	text, err := io.ReadAll(download)
	equal(t, []any{download.Info.Name, string(text), err}, []any{"all.txt", "aabab", nil})
}

func TestUncheckedPinsComeUntyped(t *testing.T) {
	result, err := RunFree(t.Context(), connect(t), FreeInput{})
	equal(t, err, nil)
	equal(t, result.Outputs[0].Name, "surprise")
}

func TestStaleBindingsAreRefusedUnlessUnpinned(t *testing.T) {
	input := stale.PowerInput{Exponent: 3}
	_, err := stale.RunPower(t.Context(), connect(t), input)
	equal(t, code(err), blockhost.CodeSchemaMismatch)
	var powers []int64
	for event, err := range stale.StreamPower(t.Context(), connect(t), input, stale.WithoutDigest()) {
		equal(t, err, nil)
		powers = append(powers, event.(stale.PowerPowerEvent).Value)
	}
	equal(t, powers, []int64{8})
}
