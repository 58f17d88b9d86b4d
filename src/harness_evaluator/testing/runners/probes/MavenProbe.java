import static java.nio.file.StandardOpenOption.*;
import static org.apache.maven.execution.MavenExecutionRequest.*;

import java.io.*;
import java.lang.reflect.*;
import java.nio.file.*;
import java.util.*;
import java.util.regex.*;
import javax.inject.*;
import javax.tools.*;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.xpath.*;
import org.apache.maven.eventspy.AbstractEventSpy;
import org.apache.maven.execution.*;
import org.apache.maven.plugin.*;
import org.w3c.dom.Document;

/**
 * Adjusts Surefire and Failsafe after they are configured, so that it holds whatever the POM or the command says.
 * Their classes are out of an extension's reach, hence the reflection. for_jvm.sh describes the run's folder.
 */
@Named
@Singleton
public class MavenProbe extends AbstractEventSpy implements MojoExecutionListener {
    private static final String PLANTED = "@PACKAGE@";
    private static final Path RUN = Paths.get(System.getenv("HARNESS_EVALUATOR_BUILD"));
    private static final Pattern COMPILE_ERROR = Pattern.compile("(?m)^(/.+\\.(?:java|kt)):(?:\\[| \\()\\d");
    private static final ThreadLocal<Tests> RUNNING = new ThreadLocal<>();
    private static volatile Boolean neverFails;

    /** One execution of a test plugin, and the settings that it came with. */
    private static class Tests {
        Object mojo;
        File reports;
        boolean ignoresFailures;
    }

    public void beforeMojoExecution(MojoExecutionEvent event) throws MojoExecutionException {
        afterAFailure(event.getSession(), REACTOR_FAIL_AT_END);
        try {
            if (is(event, "surefire", "test") || is(event, "failsafe", "integration-test")) {
                redirect(event.getMojo());
                plant(event.getMojo(), event.getProject().getTestClasspathElements());
            } else if (is(event, "failsafe", "verify")) {
                set(event.getMojo(), "testFailureIgnore", true);
            }
        } catch (Exception error) {
            throw new MojoExecutionException("The tests cannot be made to report by name", error);
        }
    }

    public void afterMojoExecutionSuccess(MojoExecutionEvent event) {
        restore();
    }

    /** Maven calls this for few kinds of failure. `onEvent` sees them all. */
    public void afterExecutionFailure(MojoExecutionEvent event) {}

    public void onEvent(Object any) {
        if (any instanceof ExecutionEvent && ((ExecutionEvent) any).getType() == ExecutionEvent.Type.MojoFailed) {
            restore();
            noteFailure((ExecutionEvent) any);
        }
    }

    private static void noteFailure(ExecutionEvent event) {
        // Later modules may go on only if this one has its classes. Otherwise they would use those of an older build.
        boolean hasClasses = event.getProject().hasLifecyclePhase("compile");
        afterAFailure(event.getSession(), hasClasses ? REACTOR_FAIL_NEVER : REACTOR_FAIL_AT_END);
        if (!neverFails) {
            append("failed", "");
        }
        String goal = event.getMojoExecution().getGoal();
        if (goal.equals("compile")) {
            append("uncompiled", "");
        }
        if (goal.matches("testCompile|test-compile")) {
            Matcher error = COMPILE_ERROR.matcher(longMessage(event.getException()));
            while (error.find()) {
                append("uncompiled", error.group(1) + "\n");
            }
        }
    }

    private static String longMessage(Throwable error) {
        if (error instanceof MojoFailureException) {
            return "" + ((MojoFailureException) error).getLongMessage();
        }
        return error == null ? "" : longMessage(error.getCause());
    }

    private static void afterAFailure(MavenSession session, String behaviour) {
        if (neverFails == null) {
            neverFails = REACTOR_FAIL_NEVER.equals(session.getReactorFailureBehavior());
        }
        if (!neverFails) {
            session.getRequest().setReactorFailureBehavior(behaviour);
        }
    }

    /** Reports go to a new folder, so that nothing in target/ can pass for one. */
    private static void redirect(Object mojo) throws Exception {
        Tests tests = new Tests();
        tests.mojo = mojo;
        tests.reports = (File) get(mojo, "reportsDirectory");
        tests.ignoresFailures = neverFails || Boolean.TRUE.equals(get(mojo, "testFailureIgnore"))
                || Boolean.getBoolean("maven.test.failure.ignore");
        RUNNING.set(tests);
        Path reports = Files.createTempDirectory(Files.createDirectories(RUN.resolve("reports")), "");
        set(mojo, "reportsDirectory", reports.toFile());
        set(mojo, "testFailureIgnore", true);
        set(mojo, "skipAfterFailureCount", 0);
        set(mojo, "disableXmlReport", false);
        set(mojo, "statelessTestsetReporter", null);
    }

    @SuppressWarnings("unchecked")
    private static void plant(Object mojo, List<String> libraries) throws Exception {
        String pattern = "**/" + PLANTED + "/*", filter = (String) get(mojo, "test");
        // Before version 2.19, a filter that names a method must name one for every class.
        boolean isClosed = filter != null && filter.contains("#") && field(mojo, "specificTests") == null;
        if (isClosed || (Boolean) call(mojo, "isSkipExecution") || !hasTests(mojo)) {
            return;
        }
        String classPath = String.join(File.pathSeparator, libraries);
        // There is a source for each framework. Those that the project lacks do not compile.
        for (File source : files(RUN.resolve("../../planted").toFile())) {
            OutputStream unseen = new ByteArrayOutputStream();
            ToolProvider.getSystemJavaCompiler().run(null, unseen, unseen, "-source", "8", "-target", "8", "-proc:none",
                    "-cp", classPath, "-sourcepath", "", "-d", "" + get(mojo, "testClassesDirectory"), "" + source);
        }
        if (filter != null && !filter.trim().isEmpty()) {
            // A filter that only excludes would select nothing else once it names a class.
            set(mojo, "test", filter.matches("\\s*![^,]*(,\\s*![^,]*)*") ? filter : filter + "," + pattern);
        } else {
            List<String> own = (List<String>) get(mojo, "includes");
            List<String> includes = new ArrayList<>(own == null ? Collections.<String>emptyList() : own);
            if (includes.isEmpty() && get(mojo, "includesFile") == null) {
                Collections.addAll(includes, (String[]) call(mojo, "getDefaultIncludes"));
            }
            includes.add(pattern + ".java");
            set(mojo, "includes", includes);
        }
        if ("filesystem".equals(get(mojo, "runOrder"))) {
            set(mojo, "runOrder", "alphabetical");
        }
    }

    /** A module without tests must stay so: the provider that would run one may never have been downloaded. */
    private static boolean hasTests(Object mojo) throws Exception {
        Object scan = call(mojo, "scanDirectories");
        set(mojo, "includedExcludedTests", null);  // the scan has cached these
        set(mojo, "specificTests", null);
        return scan != null && !(Boolean) call(scan, "isEmpty");
    }

    /** Takes the planted classes away, and puts the other reports where the project's scripts look for them. */
    private static void restore() {
        Tests tests = RUNNING.get();
        RUNNING.remove();
        if (tests == null) {
            return;
        }
        try {
            File planted = new File((File) get(tests.mojo, "testClassesDirectory"), PLANTED);
            files(planted).forEach(File::delete);
            planted.delete();
            for (File report : files((File) get(tests.mojo, "reportsDirectory"))) {
                if (!report.getName().contains(PLANTED)) {
                    Path folder = Files.createDirectories(tests.reports.toPath());
                    Files.copy(report.toPath(), folder.resolve(report.getName()), StandardCopyOption.REPLACE_EXISTING);
                }
                if (!tests.ignoresFailures && report.getName().matches("TEST-.*\\.xml") && hasRealFailure(report)) {
                    append("failed", "");
                }
            }
        } catch (Exception error) {
            append("failed", "");  // as when a test ends the JVM halfway through a report
        }
    }

    private static boolean hasRealFailure(File report) throws Exception {
        Document document = DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(report);
        String failures = "//testcase[failure or error][not(contains(concat(@classname, @name), '@TOKEN@'))]";
        return (Boolean) XPathFactory.newInstance().newXPath().evaluate(failures, document, XPathConstants.BOOLEAN);
    }

    private static boolean is(MojoExecutionEvent event, String plugin, String goal) {
        MojoExecution execution = event.getExecution();
        return execution.getArtifactId().equals("maven-" + plugin + "-plugin") && execution.getGoal().equals(goal);
    }

    private static List<File> files(File folder) {
        File[] found = folder.listFiles(File::isFile);
        return found == null ? Collections.<File>emptyList() : Arrays.asList(found);
    }

    private static void append(String name, String text) {
        try {
            Files.write(RUN.resolve(name), text.getBytes("UTF-8"), CREATE, APPEND);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Null if this version of the plugin has no such setting. */
    private static Field field(Object mojo, String name) {
        for (Class<?> type = mojo.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    field.setAccessible(true);
                    return field;
                }
            }
        }
        return null;
    }

    private static Object get(Object mojo, String name) throws Exception {
        Field field = field(mojo, name);
        return field == null ? null : field.get(mojo);
    }

    private static void set(Object mojo, String name, Object value) throws Exception {
        Field field = field(mojo, name);
        if (field != null) {
            field.set(mojo, value);
        }
    }

    /** Null if it has no such method. */
    private static Object call(Object target, String name) throws Exception {
        for (Class<?> type = target.getClass(); type != null; type = type.getSuperclass()) {
            for (Method method : type.getDeclaredMethods()) {
                if (method.getName().equals(name) && method.getParameterCount() == 0) {
                    method.setAccessible(true);
                    return method.invoke(target);
                }
            }
        }
        return null;
    }
}
