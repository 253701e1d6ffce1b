use serde::{Deserialize, Serialize};

/// How a column's values relate to time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A level or a rate, which must not be added up over time.
    #[default]
    Gauge,
    /// The amount since the last row in which the column had a value. 0 in the first row.
    Difference,
    /// A running total. perfrig subtracts the first row, so a source may give a raw counter.
    Total,
}

/// Whose doing a value describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// The measured program and its descendants.
    Task,
    /// Everything that ran on one CPU.
    Cpu,
    /// Everything that ran on one socket.
    Socket,
    /// Everything that ran on the node.
    #[default]
    Node,
    /// Everything that ran on one device, such as a GPU.
    Device,
}

/// One column of a time series.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Column {
    /// Letters, digits and `_`.
    pub name: String,
    /// How the values relate to time.
    pub kind: Kind,
    /// Whose doing they describe, if that differs from the table's scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// Such as `s`, `W` or `MiB`.
    pub unit: String,
    /// Whether values are stored as unsigned integers instead of floating-point numbers.
    pub integer: bool,
    /// One line on what it means.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub help: String,
}

impl Column {
    fn new(name: &str, kind: Kind, unit: &str, help: &str) -> Self {
        Self { name: name.into(), kind, unit: unit.into(), help: help.into(), ..Self::default() }
    }

    /// A column of [`Kind::Gauge`].
    pub fn gauge(name: &str, unit: &str, help: &str) -> Self {
        Self::new(name, Kind::Gauge, unit, help)
    }

    /// A column of [`Kind::Difference`].
    pub fn difference(name: &str, unit: &str, help: &str) -> Self {
        Self::new(name, Kind::Difference, unit, help)
    }

    /// A column of [`Kind::Total`].
    pub fn total(name: &str, unit: &str, help: &str) -> Self {
        Self::new(name, Kind::Total, unit, help)
    }

    /// Stores the values as unsigned integers. Others are rounded.
    pub fn integer(mut self) -> Self {
        self.integer = true;
        self
    }

    /// Gives the column another scope than its table's.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.scope = Some(scope);
        self
    }

    /// The cell that stores `value`, if this column can hold it.
    pub(crate) fn encode(&self, value: Value) -> Option<u64> {
        match (value, self.integer) {
            (Value::Integer(n), true) => Some(n),
            (Value::Integer(n), false) => Some((n as f64).to_bits()),
            (Value::Real(x), true) => (0.0..u64::MAX as f64).contains(&x).then(|| x.round() as u64),
            (Value::Real(x), false) => x.is_finite().then(|| x.to_bits()),
        }
    }

    /// The number in one of this column's cells.
    #[doc(hidden)]
    pub fn decode(&self, cell: u64) -> f64 {
        if self.integer { cell as f64 } else { f64::from_bits(cell) }
    }
}

/// A time series. Each sample adds one row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Table {
    /// Letters, digits and `_`.
    pub name: String,
    /// A table of [`Scope::Task`] exists once for each rank, any other once for each node.
    pub scope: Scope,
    /// Which devices or sensors are counted, in a few words for the summary.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub covers: String,
    /// At most [`Table::MAX_COLUMNS`]. perfrig adds the time columns.
    pub columns: Vec<Column>,
    /// Whether its columns are added to another source's table of this name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub joins: bool,
}

impl Table {
    /// One bit of a row's `Measured` cell stands for each column.
    pub const MAX_COLUMNS: usize = 64;

    /// A table with no columns yet.
    pub fn new(name: &str, scope: Scope) -> Self {
        Self { name: name.into(), scope, ..Self::default() }
    }

    /// Adds a column.
    pub fn column(mut self, column: Column) -> Self {
        self.columns.push(column);
        self
    }

    /// Adds the columns, which must be gauges, to another source's table of this name. Each
    /// value goes into that source's next row. Without such a source, the table stands alone.
    pub fn joins(mut self) -> Self {
        self.joins = true;
        self
    }

    /// Says which devices or sensors are counted.
    pub fn covers(mut self, what: impl Into<String>) -> Self {
        self.covers = what.into();
        self
    }
}

/// Finds what would keep `tables` from being stored.
pub(crate) fn check(tables: &[Table]) -> Result<(), String> {
    const RESERVED: [&str; 4] = ["ElapsedTime", "EpochTime", "ExactTime", "Measured"];
    let check_name = |name: &str| {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if plain && (1..=64).contains(&name.len()) {
            return Ok(());
        }
        Err(format!("'{name}' cannot name a table or column: use 1 to 64 letters, digits and _"))
    };
    for (position, Table { name, columns, .. }) in tables.iter().enumerate() {
        check_name(name)?;
        if tables[..position].iter().any(|other| other.name == *name) {
            return Err(format!("it has two tables named {name}"));
        }
        if !(1..=Table::MAX_COLUMNS).contains(&columns.len()) {
            return Err(format!("table {name} must have 1 to {} columns", Table::MAX_COLUMNS));
        }
        for (position, column) in columns.iter().enumerate() {
            check_name(&column.name)?;
            // sh5util ignores the case of column names.
            let earlier = columns[..position].iter().map(|other| other.name.as_str());
            if earlier.chain(RESERVED).any(|taken| taken.eq_ignore_ascii_case(&column.name)) {
                return Err(format!("table {name} already has a column {}", column.name));
            }
        }
    }
    Ok(())
}

/// A number for a cell. It converts from `u64`, `u32`, `usize` and `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A count.
    Integer(u64),
    /// A real number. One that is not finite leaves the cell unmeasured.
    Real(f64),
}

impl From<u64> for Value {
    fn from(value: u64) -> Self {
        Self::Integer(value)
    }
}

impl From<u32> for Value {
    fn from(value: u32) -> Self {
        Self::Integer(value.into())
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Integer(value as u64)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}
