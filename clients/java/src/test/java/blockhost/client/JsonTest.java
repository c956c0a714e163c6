package blockhost.client;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.math.BigInteger;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import org.junit.jupiter.api.Test;

class JsonTest {
  record Sample(byte[] data, OffsetDateTime at, Duration span) {}

  @Test
  void eachKindOfNumberHasOneType() {
    assertEquals(
        Arrays.asList(1L, 9007199254740993L, BigInteger.TWO.pow(63), 1.0, null, true, "1"),
        Json.parse("[1,9007199254740993,9223372036854775808,1.0,null,true,\"1\"]"));
  }

  @Test
  void seededNumbersSurviveARoundTrip() {
    Random random = new Random(1);
    for (int round = 0; round < 1000; round++) {
      BigInteger huge = new BigInteger(5000, random).setBit(64);
      double fraction = Math.scalb(random.nextDouble(), random.nextInt(-1000, 1000));
      List<Object> numbers = List.of(random.nextLong(), huge, huge.negate(), fraction);
      assertEquals(numbers, Json.parse(Json.write(numbers)));
    }
  }

  @Test
  void keysKeepTheirOrder() {
    String text = "{\"z\":{},\"2\":[],\"__proto__\":1.0,\"1\":null}";
    assertEquals(text, Json.write(Json.parse(text)));
  }

  @Test
  void textsMayBeLongerThanJacksonAllowsByDefault() {
    var value = Map.of("k".repeat(60_000), "v".repeat(20_000_001));
    assertTrue(value.equals(Json.parse(Json.write(value))));
  }

  @Test
  void recordsHoldBytesAndTimes() {
    var at = OffsetDateTime.parse("2030-01-02T03:04:05+02:00");
    var sample = new Sample(new byte[] {-5, -1}, at, Duration.ofSeconds(90));
    String text = "{\"data\":\"+/8=\",\"at\":\"2030-01-02T03:04:05+02:00\",\"span\":\"PT1M30S\"}";
    assertEquals(text, Json.write(sample));
    Sample back = Json.parse(text.replace("{", "{\"later\":1,"), Sample.class);
    assertArrayEquals(sample.data(), back.data());
    assertEquals(List.of(at, sample.span()), List.of(back.at(), back.span()));
  }

  @Test
  void aNumberIsNeverCutToFit() {
    assertThrows(IllegalArgumentException.class, () -> Json.parse("3.9", Long.class));
    assertThrows(IllegalArgumentException.class, () -> Json.parse("4294967296", Integer.class));
  }

  @Test
  void anEmptyOptionalIsNullAndNullIsNeverZero() {
    assertEquals("[1,null]", Json.write(List.of(Optional.of(1), Optional.empty())));
    assertThrows(IllegalArgumentException.class, () -> Json.parse("null", int.class));
  }

  @Test
  void whatHasNoJsonFormIsRefusedWithItsKey() {
    for (Object bad :
        List.of(
            Double.NaN,
            Float.POSITIVE_INFINITY,
            new double[] {Double.NaN},
            new float[] {Float.NaN},
            new RawJson(""),
            new RawJson("1,\"admin\":true"))) {
      var error = assertThrows(IllegalArgumentException.class, () -> Json.write(Map.of("k", bad)));
      assertTrue(error.getMessage().contains("[\"k\"]"), error.getMessage());
    }
  }

  @Test
  void rawTextIsSentAsWrittenAndAStringIsNotTakenForIt() {
    assertEquals("{\"a\":1.50}", Json.write(Map.of("a", new RawJson("1.50"))));
    assertThrows(IllegalArgumentException.class, () -> Json.write("{}"));
  }

  @Test
  void aLoneSurrogateIsEscapedNotReplaced() {
    assertEquals("[\"\\ud800 😀\"]", Json.write(List.of((char) 0xd800 + " 😀")));
  }
}
