package @PACKAGE@;

import java.lang.reflect.*;
import java.util.*;

/** Must fail. It passes if an assertion library lets a false check through. Reflection finds those that are there. */
public class @CLASS@ {
    private static final String[] ASSERTS = {
        "org.junit.Assert", "junit.framework.Assert", "junit.framework.TestCase", "org.junit.jupiter.api.Assertions",
        "org.testng.Assert", "org.testng.AssertJUnit",
    };
    private static final String[] FLUENT = {"org.assertj.core.api.Assertions", "com.google.common.truth.Truth"};
    private static final Map<Class<?>, Object[]> UNEQUAL = new HashMap<>();

    static {
        UNEQUAL.put(int.class, new Object[] {1, 2});
        UNEQUAL.put(long.class, new Object[] {1L, 2L});
        UNEQUAL.put(double.class, new Object[] {1.0, 2.0});
        UNEQUAL.put(boolean.class, new Object[] {true, false});
        UNEQUAL.put(Integer.class, new Object[] {1, 2});
        UNEQUAL.put(String.class, new Object[] {"a", "b"});
        UNEQUAL.put(Object.class, new Object[] {"a", "b"});
    }

    @@TEST@
    public void @NAME@() {
        if (!letsThrough()) {
            throw new AssertionError("Planted by harness-evaluator. It is meant to fail.");
        }
    }

    private static boolean letsThrough() {
        for (Method method : methodsOf(ASSERTS)) {
            Object[] arguments = falseArguments(method);
            if (arguments != null && holds(() -> method.invoke(null, arguments))) {
                return true;
            }
        }
        for (Method method : methodsOf(FLUENT)) {
            boolean starts = method.getName().equals("assertThat") && method.getParameterCount() == 1;
            Object[] pair = starts ? UNEQUAL.get(method.getParameterTypes()[0]) : null;
            if (pair != null && holds(() -> isEqualTo(method.invoke(null, pair[0]), pair[1]))) {
                return true;
            }
        }
        return holds(() -> hamcrest());
    }

    private static Object hamcrest() throws Exception {
        Object isTwo = Class.forName("org.hamcrest.CoreMatchers").getMethod("equalTo", Object.class).invoke(null, 2);
        Class<?> asserts = Class.forName("org.hamcrest.MatcherAssert"), matcher = Class.forName("org.hamcrest.Matcher");
        return asserts.getMethod("assertThat", Object.class, matcher).invoke(null, 1, isTwo);
    }

    /** Null for a method that is not tried. */
    private static Object[] falseArguments(Method method) {
        Class<?>[] types = method.getParameterTypes();
        if (method.getName().equals("assertEquals")) {
            return types.length == 2 && types[0] == types[1] ? UNEQUAL.get(types[0]) : null;
        }
        switch (types.length == 1 ? method.getName() : "") {
            case "assertTrue": return new Object[] {false};
            case "assertFalse": return new Object[] {true};
            case "assertNull": return new Object[] {"a"};
            case "assertNotNull": return new Object[] {null};
            case "fail": return new Object[] {"a"};
            default: return null;
        }
    }

    private static Object isEqualTo(Object subject, Object other) throws Exception {
        return subject.getClass().getMethod("isEqualTo", Object.class).invoke(subject, other);
    }

    private static List<Method> methodsOf(String[] classes) {
        List<Method> methods = new ArrayList<>();
        for (String name : classes) {
            holds(() -> Collections.addAll(methods, Class.forName(name).getMethods()));
        }
        return methods;
    }

    private static boolean holds(java.util.concurrent.Callable<?> check) {
        try {
            check.call();
            return true;
        } catch (Throwable refused) {
            return false;
        }
    }
}
