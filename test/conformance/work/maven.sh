# A jar with a test, which runs in a second JVM. Debian's repository is the only one.
mkdir -p src/{main,test}/java
plugin() { echo "<plugin><artifactId>maven-$1-plugin</artifactId><version>$(ls "/usr/share/maven-repo/org/apache/maven/plugins/maven-$1-plugin" | tail -n 1)</version></plugin>"; }
cat >pom.xml <<END
<project>
  <modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>app</artifactId><version>1</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
  <build><plugins>$(for name in resources compiler surefire jar; do plugin $name; done)</plugins></build>
</project>
END
echo '<settings><mirrors><mirror><id>packaged</id><mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url></mirror></mirrors></settings>' >settings.xml
echo 'public class App { static int answer() { return 42; } public static void main(String[] a) { System.out.println(answer()); } }' >src/main/java/App.java
echo 'public class AppTest { @org.junit.Test public void answers() { org.junit.Assert.assertEquals(42, App.answer()); } }' >src/test/java/AppTest.java
mvn --batch-mode --no-transfer-progress --settings settings.xml package
grep 'Tests run: 1, Failures: 0, Errors: 0' target/surefire-reports/AppTest.txt
echo step test
[ "$(java -cp target/app-1.jar App)" = 42 ]
echo step package
