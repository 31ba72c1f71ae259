//! Paths, arguments and variables in JSON: a string where they are UTF-8, else an array of bytes.
//! It is for `#[serde(with)]`, on any field that is made of [`OsString`]s.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<T: OsText, S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error> {
    value.clone().into_json().serialize(out)
}

pub fn deserialize<'de, T: OsText, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    T::Json::deserialize(input).map(T::from_json)
}

/// A value that is made of [`OsString`]s.
pub trait OsText: Clone {
    type Json: Serialize + DeserializeOwned;

    fn into_json(self) -> Self::Json;

    fn from_json(json: Self::Json) -> Self;
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum TextOrBytes {
    Text(String),
    Bytes(Vec<u8>),
}

impl OsText for OsString {
    type Json = TextOrBytes;

    fn into_json(self) -> TextOrBytes {
        match self.into_string() {
            Ok(text) => TextOrBytes::Text(text),
            Err(other) => TextOrBytes::Bytes(other.into_vec()),
        }
    }

    fn from_json(json: TextOrBytes) -> OsString {
        match json {
            TextOrBytes::Text(text) => text.into(),
            TextOrBytes::Bytes(bytes) => OsString::from_vec(bytes),
        }
    }
}

impl<T: OsText> OsText for Option<T> {
    type Json = Option<T::Json>;

    fn into_json(self) -> Self::Json {
        self.map(T::into_json)
    }

    fn from_json(json: Self::Json) -> Self {
        json.map(T::from_json)
    }
}

impl<T: OsText> OsText for Vec<T> {
    type Json = Vec<T::Json>;

    fn into_json(self) -> Self::Json {
        self.into_iter().map(T::into_json).collect()
    }

    fn from_json(json: Self::Json) -> Self {
        json.into_iter().map(T::from_json).collect()
    }
}

impl<A: OsText, B: OsText> OsText for (A, B) {
    type Json = (A::Json, B::Json);

    fn into_json(self) -> Self::Json {
        (self.0.into_json(), self.1.into_json())
    }

    fn from_json(json: Self::Json) -> Self {
        (A::from_json(json.0), B::from_json(json.1))
    }
}
