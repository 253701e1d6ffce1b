//! The calls and bytes of MPI programs.

use super::*;

/// By the suffix of Debian's commands.
pub fn installed() -> impl Iterator<Item = &'static str> {
    ["openmpi", "mpich"].into_iter().filter(|mpi| have(&format!("mpicc.{mpi}")))
}

#[test]
fn bytes_are_those_that_were_moved() {
    for mpi in installed() {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -w src/mpi.c -o mpi"));
        let (ran, tree) = measure(&sandbox, "-n 2 -- ./mpi", 0);
        tree.assert_unqualified();
        for (path, sent, received) in [
            ("pairs/MPI_Send", [80, 0], [0, 0]),
            ("pairs/MPI_Recv", [0, 0], [0, 80]),
            ("pairs/MPI_Sendrecv", [4, 8], [8, 4]),
            ("pairs/MPI_Isend", [480, 480], [0, 0]),
            ("pairs/MPI_Waitall", [0, 0], [480, 480]),
            ("pairs/MPI_Startall", [21, 21], [0, 0]),
            ("pairs/MPI_Waitany", [0, 0], [7, 7]),
            ("pairs/MPI_Waitsome", [0, 0], [7, 7]),
            ("pairs/MPI_Testall", [0, 0], [7, 7]),
            ("pairs/MPI_Wait", [0, 0], [0, 0]),
            ("together/MPI_Bcast", [0, 32], [32, 0]),
            ("together/MPI_Allreduce", [24, 24], [24, 24]),
            ("together/MPI_Reduce", [16, 16], [16, 0]),
            ("together/MPI_Alltoall", [40, 40], [40, 40]),
            ("together/MPI_Gatherv", [8, 20], [28, 0]),
            ("together/MPI_Scatter", [24, 0], [12, 12]),
            ("files/MPI_File_write_at_all", [0, 0], [0, 0]),
        ] {
            let found = ["bytes_sent", "bytes_received"]
                .map(|metric| tree.row(metric, &format!("main/{path}")));
            assert_eq!(found, [sent.map(f64::from), received.map(f64::from)], "{mpi}: {path}");
        }
        assert_eq!(tree.row("io_bytes_written", "main/files/MPI_File_write_at_all"), [800.0; 2]);
        assert_eq!(tree.row("io_bytes_read", "main/files/MPI_File_read_at"), [800.0, 400.0]);
        assert_eq!(tree.row("visits", "main/pairs/MPI_Irecv"), [21.0; 2]);
        assert!(tree.row("time", "main/together/MPI_Barrier")[1] > 0.2);
        assert!(
            tree.paths().iter().all(|name| name.matches("MPI_").count() < 2),
            "{:#?}",
            tree.paths()
        );
        assert_has(&ran.stderr, "MPI's functions");
    }
}

#[test]
fn each_fortran_binding_is_measured_once() {
    for mpi in installed().filter(|_| have("gfortran")) {
        for binding in 0..3 {
            let sandbox = built(&format!(
                "mpif90.{mpi} -O1 -fno-inline -w -DBINDING={binding} src/mpi.F90 -o mpi"
            ));
            let (_, tree) = measure(&sandbox, "-n 2 -- ./mpi", 0);
            for (call, metric, bytes) in [
                ("Send", "bytes_sent", 80.0),
                ("Wait", "bytes_received", 80.0),
                ("Allreduce", "bytes_sent", 24.0),
                ("File_write", "io_bytes_written", 40.0),
            ] {
                let path = format!("main/MAIN__/exchange::swap/MPI_{call}");
                let found = (tree.row("visits", &path), tree.row(metric, &path));
                assert_eq!(found, (&[1.0; 2][..], &[bytes; 2][..]), "{mpi} {binding} {call}");
            }
            let region = tree.region("exchange::swap");
            assert_eq!(
                (&*region.mangled_name, region.first_line),
                ("__exchange_MOD_swap", Some(13))
            );
            tree.assert_unqualified();
        }
    }
}

#[test]
fn all_ranks_leave_a_profile_when_one_fails() {
    for mpi in installed() {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -w src/mpi.c -o mpi"));
        for (how, why) in [("abort", "mpi called MPI_Abort (rank 1)"), ("segv", "SIGSEGV")] {
            let launch = format!("mpirun.{mpi} -np 2 ./mpi {how}");
            let plain = sandbox
                .shell(&launch)
                .with_mpi()
                .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
                .output();
            let (_, tree) =
                measure(&sandbox, &format!("-- {launch}"), plain.unwrap().status.code().unwrap());
            assert_has(tree.says("incomplete"), why);
            assert_eq!(tree.row("visits", "main/fail"), [1.0; 2]);
            assert!(tree.row("total", "main/fail").iter().all(|seconds| *seconds > 0.19));
        }
    }
}
