//! How core's types are written in columns.

use std::str::FromStr;

use jiff::Timestamp;
use rusqlite::{
    Row, ToSql,
    types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef},
};
use sentinel_core::{ItemKey, Server, Severity, trust::State};
use serde::{
    Serialize,
    de::{DeserializeOwned, value::StrDeserializer},
};

pub(crate) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0)
            .map(Into::into)
            .map_err(|it| rusqlite::Error::ToSqlConversionFailure(it.into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// An enum's variant, by its serialized name.
pub(crate) struct Name<T>(pub T);

impl<T: DeserializeOwned> FromSql for Name<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        T::deserialize(StrDeserializer::<serde::de::value::Error>::new(value.as_str()?))
            .map(Self)
            .map_err(FromSqlError::other)
    }
}

pub(crate) struct Time(pub Timestamp);

impl ToSql for Time {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.0.as_microsecond().into())
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_microsecond(value.as_i64()?).map(Self).map_err(FromSqlError::other)
    }
}

pub(crate) struct Rank(pub Severity);

impl ToSql for Rank {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok((self.0 as i64).into())
    }
}

impl FromSql for Rank {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let rank = value.as_i64()?;
        Severity::ALL
            .into_iter()
            .find(|level| *level as i64 == rank)
            .map(Self)
            .ok_or(FromSqlError::OutOfRange(rank))
    }
}

/// A fingerprint, or the empty string for none, which unlike NULL compares equal to itself.
pub(crate) struct Print(pub State);

impl ToSql for Print {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.0.map(|fingerprint| fingerprint.to_string()).unwrap_or_default().into())
    }
}

impl FromSql for Print {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_str_or_null()?.filter(|text| !text.is_empty());
        text.map(FromStr::from_str).transpose().map(Self).map_err(FromSqlError::other)
    }
}

pub(crate) fn item_key(row: &Row<'_>) -> rusqlite::Result<ItemKey> {
    Ok(ItemKey { kind: row.get::<_, Name<_>>("item_type")?.0, name: row.get("item")? })
}

/// From the row's first three columns: digest, name and scope.
pub(crate) fn server(row: &Row<'_>) -> rusqlite::Result<Server> {
    Ok(Server { id: row.get::<_, Name<_>>(0)?.0, name: row.get(1)?, scope: row.get(2)? })
}
