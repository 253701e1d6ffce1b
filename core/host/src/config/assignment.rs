/// A value for one option of one plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub plugin: String,
    pub option: String,
    pub value: String,
    /// The flag, or the file and line, that gave it.
    pub origin: String,
    /// A settings file may serve machines that lack the plugin.
    pub plugin_may_be_absent: bool,
}
