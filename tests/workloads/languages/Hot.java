// Spends its time in hot, called by middle and outer.
public class Hot {
    static int hot(int value) {
        for (int i = 0; i < 100000; i++) value = value * value + 12345;
        return value;
    }

    static int middle(int value) {
        return hot(value) + 1;
    }

    static int outer(int value) {
        return middle(value) + 1;
    }

    public static void main(String[] arguments) {
        int value = 1;
        for (long end = System.nanoTime() + 1500000000L; System.nanoTime() < end; )
            value = outer(value);
        System.out.println(value);
    }
}
