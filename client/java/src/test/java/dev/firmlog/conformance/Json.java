package dev.firmlog.conformance;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import com.google.protobuf.ByteString;
import com.google.protobuf.Descriptors.EnumDescriptor;
import com.google.protobuf.Descriptors.EnumValueDescriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import com.google.protobuf.MessageOrBuilder;
import java.math.BigInteger;
import java.util.Base64;
import java.util.List;
import java.util.Locale;

/** Messages in the protocol's JSON, which differs from protobuf's in its integers and enums. */
final class Json {
  private Json() {}

  /** Sets the fields that the object has, and ignores its other members. */
  static <B extends Message.Builder> B read(JsonObject object, B builder) {
    for (FieldDescriptor field : builder.getDescriptorForType().getFields()) {
      JsonElement value = object.get(field.getName());
      if (value == null) {
        continue;
      }
      if (field.isRepeated()) {
        for (JsonElement item : value.getAsJsonArray()) {
          builder.addRepeatedField(field, readValue(item, field, builder));
        }
      } else {
        builder.setField(field, readValue(value, field, builder));
      }
    }
    return builder;
  }

  static JsonObject write(MessageOrBuilder message) {
    JsonObject object = new JsonObject();
    message
        .getAllFields()
        .forEach((field, value) -> object.add(field.getName(), writeValue(value, field)));
    return object;
  }

  /** A missing member is 0. */
  static long number(JsonObject object, String name) {
    return object.has(name) ? object.get(name).getAsBigInteger().longValue() : 0;
  }

  /** A missing member is false. */
  static boolean flag(JsonObject object, String name) {
    return object.has(name) && object.get(name).getAsBoolean();
  }

  /** A missing member is empty. */
  static String text(JsonObject object, String name) {
    return object.has(name) ? object.get(name).getAsString() : "";
  }

  private static Object readValue(JsonElement value, FieldDescriptor field, Message.Builder owner) {
    return switch (field.getJavaType()) {
      case INT -> value.getAsBigInteger().intValue();
      case LONG -> value.getAsBigInteger().longValue();
      case BOOLEAN -> value.getAsBoolean();
      case STRING -> value.getAsString();
      case BYTE_STRING -> ByteString.copyFrom(Base64.getDecoder().decode(value.getAsString()));
      case ENUM ->
          field
              .getEnumType()
              .findValueByName(
                  prefixOf(field.getEnumType()) + value.getAsString().toUpperCase(Locale.ROOT));
      case MESSAGE -> read(value.getAsJsonObject(), owner.newBuilderForField(field)).build();
      case FLOAT, DOUBLE -> throw new IllegalArgumentException(field.getFullName());
    };
  }

  private static JsonElement writeValue(Object value, FieldDescriptor field) {
    if (value instanceof List<?> items) {
      JsonArray array = new JsonArray();
      items.forEach(item -> array.add(writeValue(item, field)));
      return array;
    }
    return switch (field.getType()) {
      case UINT32 -> new JsonPrimitive(Integer.toUnsignedLong((Integer) value));
      case UINT64 -> new JsonPrimitive(new BigInteger(Long.toUnsignedString((Long) value)));
      case BOOL -> new JsonPrimitive((Boolean) value);
      case STRING -> new JsonPrimitive((String) value);
      case BYTES ->
          new JsonPrimitive(Base64.getEncoder().encodeToString(((ByteString) value).toByteArray()));
      case ENUM ->
          new JsonPrimitive(
              ((EnumValueDescriptor) value)
                  .getName()
                  .substring(prefixOf(field.getEnumType()).length())
                  .toLowerCase(Locale.ROOT));
      case MESSAGE -> write((Message) value);
      default -> new JsonPrimitive((Number) value);
    };
  }

  private static String prefixOf(EnumDescriptor type) {
    return type.findValueByNumber(0).getName().replace("UNSPECIFIED", "");
  }
}
