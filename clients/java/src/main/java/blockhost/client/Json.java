package blockhost.client;

import blockhost.v1.FileInfo;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.util.JsonGeneratorDelegate;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonSerializer;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.SerializerProvider;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.databind.module.SimpleModule;
import com.fasterxml.jackson.datatype.jdk8.Jdk8Module;
import com.fasterxml.jackson.datatype.jsr310.JavaTimeModule;
import java.io.IOException;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** JSON that loses nothing. Jackson stays behind this class, out of the public API. */
final class Json {
  // Only the host limits sizes. Jackson would refuse a string of 20 million characters.
  private static final StreamReadConstraints ANY_SIZE =
      StreamReadConstraints.builder()
          .maxStringLength(Integer.MAX_VALUE)
          .maxNameLength(Integer.MAX_VALUE)
          .maxNumberLength(Integer.MAX_VALUE)
          .build();

  private static final JsonFactory FACTORY =
      JsonFactory.builder()
          .streamReadConstraints(ANY_SIZE)
          // Jackson's table of names would refuse an object with many colliding keys.
          .disable(JsonFactory.Feature.CANONICALIZE_FIELD_NAMES)
          .enable(StreamReadFeature.USE_FAST_BIG_NUMBER_PARSER)
          .build();

  private static final ObjectMapper MAPPER =
      JsonMapper.builder(FACTORY)
          .addModule(new Jdk8Module())
          .addModule(new JavaTimeModule())
          .addModule(new SimpleModule().addSerializer(RawJson.class, new RawJsonWriter()))
          .addModule(new SimpleModule("files").addSerializer(FileInfo.class, new ReferenceWriter()))
          .disable(SerializationFeature.WRITE_DATES_AS_TIMESTAMPS)
          .disable(SerializationFeature.WRITE_DURATIONS_AS_TIMESTAMPS)
          .disable(DeserializationFeature.ADJUST_DATES_TO_CONTEXT_TIME_ZONE)
          .disable(DeserializationFeature.ACCEPT_FLOAT_AS_INT)
          .enable(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES)
          .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
          .build();

  private Json() {}

  static String write(Object value) {
    if (value instanceof RawJson raw) {
      return escapeLoneSurrogates(raw.text()); // The host validates a whole input.
    }
    if (value == null || value instanceof CharSequence) {
      throw new IllegalArgumentException(
          "an input must be a Map, a record or a bean; wrap JSON text in RawJson");
    }
    StringWriter text = new StringWriter();
    try (JsonGenerator generator = new FiniteOnly(FACTORY.createGenerator(text))) {
      MAPPER.writeValue(generator, value);
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot write the input as JSON: " + e.getMessage(), e);
    }
    return escapeLoneSurrogates(text.toString());
  }

  /** Writes a credential's fields. An error has no cause, because Jackson's may quote a value. */
  static String writeSecret(Map<String, ?> fields) {
    try {
      return write(Objects.requireNonNull(fields));
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "cannot write the credential as JSON; use only strings, numbers, lists and maps");
    }
  }

  static <T> T parse(String text, Class<T> type) {
    try {
      return MAPPER.readValue(text, type);
    } catch (IOException e) {
      throw new IllegalArgumentException(e.getMessage(), e);
    }
  }

  static Object parse(String text) {
    try (JsonParser parser = FACTORY.createParser(text)) {
      if (parser.nextToken() == null) {
        throw new IOException("expected a JSON value, but the text is empty");
      }
      Object value = read(parser);
      if (parser.nextToken() != null) {
        throw new IOException("expected one JSON value, but more text follows");
      }
      return value;
    } catch (IOException e) {
      throw new IllegalArgumentException(e.getMessage(), e);
    }
  }

  // Jackson's own reader gives Integer or Long by size, so a cast would work for some values only.
  private static Object read(JsonParser parser) throws IOException {
    return switch (parser.currentToken()) {
      case START_OBJECT -> {
        Map<String, Object> members = new LinkedHashMap<>();
        for (String key = parser.nextFieldName(); key != null; key = parser.nextFieldName()) {
          parser.nextToken();
          members.put(key, read(parser));
        }
        yield members;
      }
      case START_ARRAY -> {
        List<Object> items = new ArrayList<>();
        while (parser.nextToken() != JsonToken.END_ARRAY) {
          items.add(read(parser));
        }
        yield items;
      }
      case VALUE_NUMBER_INT ->
          parser.getNumberType() == JsonParser.NumberType.BIG_INTEGER
              ? parser.getBigIntegerValue()
              : Long.valueOf(parser.getLongValue());
      case VALUE_NUMBER_FLOAT -> parser.getDoubleValue();
      case VALUE_TRUE, VALUE_FALSE -> parser.getBooleanValue();
      case VALUE_NULL -> null;
      default -> parser.getText();
    };
  }

  // Protobuf would turn a lone surrogate into "?". As an escape, the host refuses it.
  private static String escapeLoneSurrogates(String text) {
    if (text.codePoints().noneMatch(Json::isSurrogate)) {
      return text;
    }
    StringBuilder escaped = new StringBuilder();
    text.codePoints()
        .mapToObj(c -> isSurrogate(c) ? "\\u" + Integer.toHexString(c) : Character.toString(c))
        .forEach(escaped::append);
    return escaped.toString();
  }

  private static boolean isSurrogate(int codePoint) {
    return codePoint >= Character.MIN_SURROGATE && codePoint <= Character.MAX_SURROGATE;
  }

  private static final class RawJsonWriter extends JsonSerializer<RawJson> {
    @Override
    public void serialize(RawJson raw, JsonGenerator generator, SerializerProvider provider)
        throws IOException {
      parse(raw.text()); // Text such as `1,"admin":true` must not add to the object around it.
      generator.writeRawValue(raw.text());
    }
  }

  private static final class ReferenceWriter extends JsonSerializer<FileInfo> {
    @Override
    public void serialize(FileInfo file, JsonGenerator generator, SerializerProvider provider)
        throws IOException {
      generator.writeString(file.getRef());
    }
  }

  /** Jackson would write NaN as the string "NaN", which an untyped field would accept. */
  private static final class FiniteOnly extends JsonGeneratorDelegate {
    FiniteOnly(JsonGenerator generator) {
      super(generator, false);
    }

    @Override
    public void writeNumber(double value) throws IOException {
      check(value);
      super.writeNumber(value);
    }

    @Override
    public void writeNumber(float value) throws IOException {
      check(value);
      super.writeNumber(value);
    }

    @Override
    public void writeArray(double[] values, int offset, int length) throws IOException {
      for (int i = offset; i < offset + length; i++) {
        check(values[i]);
      }
      super.writeArray(values, offset, length);
    }

    private static void check(double value) {
      if (!Double.isFinite(value)) {
        throw new IllegalArgumentException(value + " has no JSON form");
      }
    }
  }
}
