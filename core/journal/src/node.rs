use perfrig_experiment::Node;

/// The node on which this process runs.
pub fn this_node() -> Node {
    let uname = rustix::system::uname();
    let host = uname.nodename().to_string_lossy();
    let slurm_name = perfrig_batch::slurm::node_name();
    let name = slurm_name.as_deref().unwrap_or_else(|| host.split('.').next().unwrap_or_default());
    // It names a group in HDF5 and a cell in sh5util's CSV, which has no quoting.
    let plain = |letter: char| {
        if letter.is_ascii_alphanumeric() || "._-".contains(letter) { letter } else { '_' }
    };
    let name: String = name.trim_start_matches('.').chars().map(plain).take(255).collect();
    Node {
        name: if name.is_empty() { "localhost".into() } else { name },
        architecture: uname.machine().to_string_lossy().into(),
        kernel: uname.release().to_string_lossy().into(),
    }
}
