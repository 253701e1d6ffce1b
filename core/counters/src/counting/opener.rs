use perfrig_experiment::Settings;
use perfrig_sdk::Result;
use perfrig_sdk::wire::abi::Connect;
use perfrig_sdk::wire::{Connection, Opened, Setup};

/// Makes instances of a backend, each of which counts one group.
pub struct Opener {
    connect: Connect,
    pub setup: Setup,
}

impl Opener {
    /// With a `model`, the backend describes that in place of this machine's.
    pub fn new(connect: Connect, name: &str, settings: &Settings, model: Option<&str>) -> Self {
        let setup = Setup {
            options: settings.options.get(name).cloned().unwrap_or_default(),
            sysroot: settings.sysroot.clone(),
            files: std::env::temp_dir().into(),
            model: model.map(Into::into),
            ..Setup::default()
        };
        Self { connect, setup }
    }

    pub fn open(&self) -> (Connection, Result<Opened>) {
        let mut connection = Connection::new((self.connect)());
        let opened = connection.open_backend(self.setup.clone());
        (connection, opened)
    }

    /// Leaves out what the backend asks for the program.
    pub fn instance(&self) -> Result<Connection> {
        let (connection, opened) = self.open();
        opened.map(|_| connection)
    }
}
