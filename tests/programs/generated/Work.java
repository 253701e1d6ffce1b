// `heavy` does three times the work of `light`.
public class Work {
    static double heavy(int count) {
        double sum = 0;
        for (int i = 0; i < 3 * count; i++) sum += Math.sqrt(i);
        return sum;
    }

    static double light(int count) {
        double sum = 0;
        for (int i = 0; i < count; i++) sum += Math.sqrt(i);
        return sum;
    }

    public static void main(String[] arguments) {
        double sum = 0;
        for (int i = 0; i < 150; i++) sum += heavy(1000000) + light(1000000);
        System.out.println(ProcessHandle.current().pid() + " " + sum);
    }
}
