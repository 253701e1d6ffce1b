//! AMD GPUs, on made-up nodes.

mod node;

use self::node::*;
use crate::calls::{WithMpi, installed_mpis};
use crate::support::*;

const ALL: &str = "Power 252 Utilization 72 MemoryUtilization 32 MemoryMB 5002 SMClock 1700 \
    MemoryClock 1600 Temperature 62 OtherProcesses 0";

#[test]
fn the_given_gpus_are_recorded_and_shown_like_any_other() {
    let node = Node::new(&[MI210; 3]);
    node.sandbox.put("card2/product_name", "Instinct MI210");
    let measured = node.run("ROCR=2,0", "uses 2 314572800; uses 0 209715200; burns 0; sleep 1.2");
    assert_eq!(measured.gpus(), ["GPU0", "GPU2"]);
    measured.assert_table("GPU2", ALL);
    measured.assert_table("GPU0", "Joules 100 Utilization 70");
    assert_eq!(measured.column("Tasks", "GPUMemMB")["peak"], 500.0);
    assert_has(&measured.summary.replace(".0 ", " "), "GPU0 busy 70 %, 100 J");
    measured.assert_table("GPU2", "Joules -");
    assert_has(&measured.summary, "its counter stands still");
    assert_has(&node.sandbox.read("out/experiment.json"), "Instinct MI210");
}

#[test]
fn indices_count_only_the_gpus_that_the_job_may_open() {
    let node = Node::new(&[MI210; 4]);
    assert_eq!(node.run("ROCR=1,3 HIP=1", "true").gpus(), ["GPU3"]);
    assert_eq!(node.run("ROCR=GPU-000000000000abc2", "true").gpus(), ["GPU2"]);
    // A container lacks the device's file, and a control group also hides its properties.
    node.sandbox.sh("cd root; rm dev/dri/renderD200 sys/class/kfd/kfd/topology/nodes/9/properties");
    assert_eq!(node.run("ROCR=0", "true").gpus(), ["GPU2"]);
    assert_eq!(node.run("CUDA=1", "true").gpus(), ["GPU3"]);

    node.sandbox.sh("rm root/dev/kfd");
    assert_has(&node.run("ROCR=0", "true").summary, "this job may not open /dev/kfd");
    node.run("", "true").assert_silent();
}

#[test]
fn a_job_without_gpus_and_a_desktop_hear_nothing() {
    let node = Node::new(&[RADEON, MI210]);
    node.put(&format!("sys/class/kfd/kfd/proc/{}/vram_1000", std::process::id()), 1 << 30);
    // Starting ROCm gives a process these files, for GPUs that it never uses too.
    let script = "own=root/sys/class/kfd/kfd/proc/$$; mkdir $own; put $own/vram_1001 0; sleep 0.3";
    for variables in ["", "ROCR=", "CUDA=NoDevFiles", "HIP=-1"] {
        node.run(variables, script).assert_silent();
    }
    Node::new(&[]).run("ROCR=0", "true").assert_silent();
}

#[test]
fn a_gpu_that_was_not_given_counts_once_the_job_uses_it() {
    let node = Node::new(&[MI210; 2]);
    node.put(&format!("sys/class/kfd/kfd/proc/{}/vram_1001", std::process::id()), 1 << 30);
    let measured = node.run("", "burns 1; sleep 0.5; uses 1 1048576; sleep 0.5");
    assert_eq!(measured.gpus(), ["GPU1"]);
    measured.assert_table("GPU1", "Joules 100 Utilization 71 OtherProcesses 1");
    assert_eq!(measured.column("Tasks", "GPUMemMB")["peak"], 1.0);
    assert_has(&measured.summary, "The job first used GPU1 after");
    assert_has(&measured.summary, "Another process shared GPU1");
}

#[test]
fn a_running_programs_gpu_is_found_by_its_process() {
    let node = Node::new(&[MI210; 2]);
    let mut command = node.sandbox.shell("echo $$; read line");
    let (mut program, pid) = command.stdin(std::process::Stdio::piped()).start();
    node.put(&format!("sys/class/kfd/kfd/proc/{pid}/vram_1001"), 3 << 20);
    let ran = node.perfrig("ROCR=0", &format!("run -o out --pid {pid} --for 0.5")).expect(0);
    drop(program.stdin.take());
    program.wait().unwrap();
    let measured = node.read(ran);
    assert_eq!(measured.gpus(), ["GPU1"]);
    measured.assert_table("GPU1", "OtherProcesses 0");
}

#[test]
fn each_gpu_is_recorded_by_one_rank_and_other_ranks_are_no_strangers() {
    let Some(mpi) = installed_mpis().next() else { return };
    for ending in ["", "_AMD"] {
        let node = Node::new(&[MI210; 3]);
        if !ending.is_empty() {
            node.put("dev/nvidiactl", "");
        }
        let words = format!("run -o out --interval 0.1 --without nvidia -- mpirun.{mpi} -n 2");
        let mut command = node.perfrig("OMPI_MCA_rmaps_base_oversubscribe=1", &words);
        command.with_mpi();
        let script = "uses ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} 1; sleep 1";
        let measured = node.measure(command, script);
        assert_eq!(measured.gpus(), [0, 1].map(|card| format!("GPU{card}{ending}")));
        measured.gpus().iter().for_each(|gpu| measured.assert_table(gpu, "OtherProcesses 0"));
    }
}

#[test]
fn in_a_container_a_new_process_is_taken_for_the_program() {
    let node = Node::new(&[MI210; 2]);
    node.put("sys/class/kfd/kfd/proc/77/vram_1000", 9);
    node.sandbox.sh("mkdir -p root/proc/self/ns; ln -s 'pid:[4026532999]' root/proc/self/ns/pid");
    let script = "own=root/sys/class/kfd/kfd/proc/78; mkdir $own; put $own/vram_1001 9; sleep 0.3";
    let measured = node.run("", script);
    assert_eq!(measured.gpus(), ["GPU1"]);
    measured.assert_table("GPU1", "OtherProcesses -");
    measured.assert_table("Tasks", "GPUMemMB -");
    assert_has(&measured.summary, "process ids from outside this container");
}

#[test]
fn power_comes_from_the_counter_or_else_from_either_sensor() {
    let node = Node::new(&[RADEON, RADEON, MI210]);
    node.sandbox.sh("for card in 0 1; do echo 99500000 >card$card/hwmon/hwmon4/power1_input; done
        rm card1/hwmon/hwmon4/power1_average card1/hwmon/hwmon4/temp1_*");
    let command = node.perfrig("ROCR=0,1,2", "run -o out --interval 60 --");
    let measured = node.measure(command, "burns 0; burns 2; sleep 1");
    measured.assert_table("GPU0", "Power 250 Joules -");
    assert_has(&measured.summary, "only the MI200 and later have a known counter");
    measured.assert_table("GPU1", "Power 99.5 Temperature 81");
    let wall = value(&node.sandbox.report("out")["program"]["wall_time"]);
    assert_near(value(measured.column("GPU2", "Power")) * wall, 100.0, 20.0);
}

#[test]
fn what_the_driver_does_not_give_is_absent_with_the_reason() {
    let node = Node::new(&[MI210]);
    node.sandbox.sh(
        r"cd card0; rm mem_busy_percent; echo 65535 >gpu_busy_percent; printf '\170\0\1\11' >gpu_metrics
        cd hwmon/hwmon4; echo 0 >power1_average; echo 0 >temp1_input; echo N/A >temp2_input",
    );
    let measured = node.run("ROCR=0", "sleep 0.3");
    measured
        .assert_table("GPU0", "Joules - Power - Utilization - MemoryUtilization - Temperature -");
    measured.assert_table("GPU0", "MemoryMB 5000");
    for why in ["version 1.9 of gpu_metrics", "has no file for it", "has no value for it"] {
        assert_has(&measured.summary, why);
    }
}

#[test]
fn the_second_die_of_an_mi250_has_no_power_of_its_own() {
    let node = Node::new(&[MI250; 2]);
    node.sandbox.sh(r"echo 0 >card1/hwmon/hwmon4/power1_average
        { printf '\170\0\1\3'; head -c 116 /dev/zero; } >card1/gpu_metrics");
    let measured = node.run("ROCR=0,1", "burns 0; sleep 0.3");
    measured.assert_table("GPU0", "Joules 100");
    measured.assert_table("GPU1", "Joules - Power - Utilization 71");
    assert_has(&measured.summary, "The first die of an MI250 has the power and energy of both");
    assert_has(&measured.summary, "the first die of an MI250 reports both dies'");
}

#[test]
fn an_idle_gpu_is_found_but_a_busy_partition_is_not_taken_for_one() {
    let node = Node::new(&[MI300X; 2]);
    node.sandbox.sh("echo 12 | tee card0/gpu_busy_percent >card1/gpu_busy_percent");
    let has_finding = |variables| {
        let measured = node.run(variables, "uses 2 1; sleep 1.2");
        let findings = node.sandbox.report("out")["findings"].to_string();
        (findings.contains("idle_gpu"), measured)
    };
    assert!(has_finding("ROCR=0 SLURM_GPUS_ON_NODE=1").0);

    node.sandbox.put("card1/current_compute_partition", "CPX");
    node.add_device(2, 1, 5, MI300X);
    let (is_idle, measured) = has_finding("ROCR=2 SLURM_GPUS_ON_NODE=1");
    assert!(!is_idle && measured.gpus() == ["GPU1"], "{}", measured.summary);
    measured.assert_table("GPU1", "Utilization - Power 251");
    assert_has(&measured.summary, "which is split into partitions");
}

#[test]
fn an_apu_is_found_by_its_queue_and_has_no_memory_of_its_own() {
    let measured = Node::new(&[MI300A]).run("", "uses 0 0; sleep 0.3");
    measured.assert_table("GPU0", "MemoryMB - Power 250");
    measured.assert_table("Tasks", "GPUMemMB -");
    assert_has(&measured.summary, "An APU's power and energy include those of its CPUs");
}

#[test]
fn a_suspended_gpu_is_idle_and_its_sensors_are_left_alone() {
    let node = Node::new(&[MI210]);
    node.sandbox.put("card0/power/runtime_status", "suspended");
    let measured = node.run("ROCR=0", "burns 0; sleep 0.3");
    measured.assert_table("GPU0", "Utilization 0 Power - Joules - Temperature - SMClock -");
    assert_has(&measured.summary, "it was suspended");

    let measured =
        node.run("ROCR=0", "sleep 0.5; put card0/power/runtime_status active; sleep 0.5");
    measured.assert_table("GPU0", "Power 250 Joules -");
    assert_has(&measured.summary, "GPU0 was suspended for a part of the run");
}

#[test]
fn beside_nvidias_gpus_only_use_counts_and_the_names_differ() {
    let node = Node::new(&[RADEON]);
    node.put("dev/nvidiactl", "");
    let run = |script| {
        let words = "run -o out --interval 0.1 --without nvidia --";
        node.measure(node.perfrig("ROCR=0 CUDA=0", words), script)
    };
    assert!(run("sleep 0.3").gpus().is_empty());
    let measured = run("uses 0 1; sleep 0.3");
    assert_eq!(measured.gpus(), ["GPU0_AMD"]);
    assert!(measured.column("Tasks", "GPUMemMB").is_null());
}

#[test]
fn doctor_says_what_works_or_why_not() {
    let node = Node::new(&[MI210]);
    let said = |variables| {
        let text = node.perfrig(variables, "doctor").expect(0).stdout;
        Vec::from_iter(text.split_whitespace()).join(" ")
    };
    assert_has(&said("ROCR=0"), "table GPU0, for AMD GPU 0x740f");
    assert_has(&said(""), "this job may use AMD GPUs, but none");
    node.sandbox.sh("rm root/dev/dri/*");
    assert_has(&said(""), "join the group that owns those files");
    node.sandbox.sh("rm -r root/sys/class/kfd");
    assert_has(&said(""), "the amdgpu driver is not loaded");
}

#[test]
fn rocm_smi_reads_the_same_from_the_same_files() {
    let node = Node::new(&[MI210; 3]);
    let unshare = if is_root() { "unshare -m" } else { "unshare -rm" };
    // It leaves its locks in /dev/shm.
    let mounts = "mount --bind root/sys /sys && mount -t tmpfs none /dev/shm";
    let inside =
        |words: &str| node.sandbox.shell(&format!("{unshare} sh -c '{mounts} && {words}'"));
    if !have("rocm-smi") || !needs("a mount namespace", inside("true").status().unwrap().success())
    {
        return;
    }
    let flags = "--showbus --showuse --showmemuse --showmeminfo vram --showpower --showtemp \
        --showenergycounter --json";
    // Its status is 2 if a card lacks any of the sensors that it knows.
    let ask = || Ran::from(inside(&format!("rocm-smi {flags}")).output().unwrap()).json();
    let before = ask();
    let still = node.run("ROCR=0,1,2", "sleep 0.3");
    let measured = node.run("ROCR=0,1,2", "burns 0; burns 1; burns 2");
    let after = ask();
    assert_eq!(after.as_object().unwrap().len(), measured.gpus().len(), "{after}");
    for (gpu, bus) in [("GPU0", "0000:10:00.0"), ("GPU1", "0000:20:00.0"), ("GPU2", "0000:30:00.0")]
    {
        // Its versions differ in their keys, and in the order of the cards.
        let theirs = |all: &serde_json::Value, keys: &str| -> f64 {
            let card = all.as_object().unwrap().values().find(|it| it["PCI Bus"] == bus).unwrap();
            let text = keys.split('|').find_map(|key| card[key].as_str());
            text.unwrap_or_else(|| panic!("no {keys} in {card}")).parse().unwrap()
        };
        for (column, keys, units) in [
            ("Utilization", "GPU use (%)", 1.0),
            ("MemoryUtilization", "GPU memory use (%)|GPU Memory Read/Write Activity (%)", 1.0),
            ("MemoryMB", "VRAM Total Used Memory (B)", MIB),
            ("Power", "Average Graphics Package Power (W)", 1.0),
            ("Temperature", "Temperature (Sensor edge) (C)", 1.0),
        ] {
            assert_near(value(still.column(gpu, column)), theirs(&after, keys) / units, 1e-6);
        }
        // AMD's library rounds the unit from 15.26 µJ to 15.3.
        let [first, last] = [&before, &after].map(|all| theirs(all, "Accumulated Energy (uJ)"));
        assert_near(value(measured.column(gpu, "Joules")), (last - first) / 1e6, 0.3);
    }
}
